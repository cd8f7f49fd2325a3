package io.memgov;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;

/**
 * What to ask for. It is immutable, so one can serve many threads and many permits.
 *
 * <pre>
 * try (Permit permit = memgov.request("parser").lane(tenant).bytes(4 * size).acquire()) {
 *     parse(file);
 * }</pre>
 */
public final class PermitRequest {
    /** A restart takes far less. */
    private static final Duration ABSENCE_PATIENCE = Duration.ofSeconds(30);
    private static final Duration RETRY_INTERVAL = Duration.ofMillis(200);

    private final Connections connections;
    private final Map<String, Object> parameters;
    private final Consumer<String> onWaiting;

    PermitRequest(Connections connections, Map<String, Object> parameters, Consumer<String> onWaiting) {
        this.connections = connections;
        this.parameters = parameters;
        this.onWaiting = onWaiting;
    }

    /** Lanes take turns, and each is first come, first served. */
    public PermitRequest lane(String lane) {
        return with("lane", lane);
    }

    /** What to reserve; by default the pool's Reserve=. With {@link #learn}, the least. */
    public PermitRequest bytes(long bytes) {
        return with("bytes", checkedSize(bytes));
    }

    /** What to call the job in status and history. */
    public PermitRequest name(String name) {
        return with("name", name);
    }

    /** Reserves what earlier jobs of this name gave to {@link Permit#succeeded}. */
    public PermitRequest learn(String name) {
        return name(name).with("learn", true);
    }

    /** For work that frees memory: no gate or cordon holds it. */
    public PermitRequest catchUp() {
        return with("catch_up", true);
    }

    /** The listener is told why it waits, on the waiting thread, whenever the reason changes. */
    public PermitRequest onWaiting(Consumer<String> listener) {
        return new PermitRequest(connections, parameters, Objects.requireNonNull(listener));
    }

    /**
     * Waits its turn. It keeps its place through a restart of the daemon.
     *
     * @throws RefusedException if it can never be granted
     * @throws IOException if the daemon has been away, or has not answered, for 30 seconds
     */
    public Permit acquire() throws IOException, InterruptedException {
        return tryAcquire(ChronoUnit.FOREVER.getDuration()).orElseThrow();
    }

    /**
     * The same, but empty at the timeout. Zero asks without queueing. If the daemon is away at the
     * timeout, that is an IOException.
     */
    public Optional<Permit> tryAcquire(Duration timeout) throws IOException, InterruptedException {
        return Optional.ofNullable(new Wait(timeout).run());
    }

    static long checkedSize(long bytes) {
        if (bytes < 0) {
            throw new IllegalArgumentException("a size cannot be negative: " + bytes);
        }
        return bytes;
    }

    private PermitRequest with(String key, Object value) {
        Map<String, Object> changed = new HashMap<>(parameters);
        changed.put(key, Objects.requireNonNull(value, key));
        return new PermitRequest(connections, changed, onWaiting);
    }

    private static Duration since(long nanoTime) {
        return Duration.ofNanos(System.nanoTime() - nanoTime);
    }

    /** One request, over as many connections as it takes. Null stands for the timeout. */
    private final class Wait {
        private final Map<String, Object> call = new HashMap<>(parameters);
        private final long start = System.nanoTime();
        private final Duration timeout;
        private final boolean queues;
        private long heardAt = start;

        Wait(Duration timeout) {
            this.timeout = timeout;
            queues = timeout.compareTo(Duration.ZERO) > 0;
            call.put("wait", queues);
        }

        Permit run() throws IOException, InterruptedException {
            while (true) {
                try {
                    return askOnce();
                } catch (IOException failure) {
                    String error = failure instanceof RefusedException refused ? refused.error() : "Failed";
                    if (error.equals("WouldWait")) {
                        return null;
                    }
                    if (!error.equals("Failed") || isOver() || isAbsent()) {
                        throw failure;
                    }
                    Thread.sleep(RETRY_INTERVAL.toMillis());
                }
            }
        }

        private boolean isOver() {
            return since(start).compareTo(timeout) >= 0;
        }

        private boolean isAbsent() {
            return since(heardAt).compareTo(ABSENCE_PATIENCE) >= 0;
        }

        /** Closing the connection takes the request out of the queue, or gives the permit back. */
        private Permit askOnce() throws IOException, InterruptedException {
            Varlink connection = connections.take();
            Permit permit = null;
            try {
                connection.send("Acquire", "more", call);
                Map<?, ?> grant = awaitGrant(connection);
                permit = grant == null ? null : hold(connection, grant);
                return permit;
            } finally {
                if (permit == null) {
                    connection.close();
                }
            }
        }

        private Map<?, ?> awaitGrant(Varlink connection) throws IOException, InterruptedException {
            if (!queues) {
                return connection.answer();
            }
            while (!isOver()) {
                Duration left = timeout.minus(since(start));
                boolean isLast = left.compareTo(Varlink.ANSWER_PATIENCE) < 0;
                Map<?, ?> reply = connection.receive(isLast ? left : Varlink.ANSWER_PATIENCE);
                if (reply == null) {
                    if (!isLast) {
                        checkOnDaemon();
                    }
                    continue;
                }
                if (reply.get("place") instanceof Long place) {
                    call.put("place", place);
                }
                if (!(reply.get("waiting") instanceof String reason)) {
                    return reply;
                }
                heardAt = System.nanoTime();
                onWaiting.accept(reason);
            }
            return null;
        }

        /** A long queue and a daemon that has hung are equally silent. */
        private void checkOnDaemon() throws IOException, InterruptedException {
            try (Varlink other = connections.take()) {
                other.call("GetSlot", Map.of());
                heardAt = System.nanoTime();
            } catch (RefusedException answered) {
                heardAt = System.nanoTime();
            } catch (IOException silent) {
                if (isAbsent()) {
                    throw silent;
                }
            }
        }

        private Permit hold(Varlink connection, Map<?, ?> grant) throws IOException, InterruptedException {
            if (!(grant.get("permit") instanceof String id
                    && grant.get("reserved_bytes") instanceof Long bytes
                    && grant.get("fifo") instanceof String name)) {
                throw new IOException("memgovd's grant names no permit");
            }
            FileChannel fifo = connections.openFifo(name);
            try {
                if (!connection.isOpen()) {
                    throw new IOException("memgovd went away before the permit was held");
                }
            } catch (IOException lost) {
                Connections.closeFifo(fifo);
                throw lost;
            }
            return new Permit(connections, connection, fifo, id, bytes);
        }
    }
}
