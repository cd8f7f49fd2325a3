package io.memgov;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import javax.management.ListenerNotFoundException;
import javax.management.NotificationEmitter;
import javax.management.NotificationListener;

/**
 * This JVM's gate, and the way to permits. One background thread reports the heap, and reconnects
 * after a restart of the daemon. Without a daemon the gate is open. Thread-safe.
 */
public final class Memgov implements AutoCloseable {
    private static final Duration REPORT_INTERVAL = Duration.ofMillis(100);
    private static final Duration RETRY_INTERVAL = Duration.ofSeconds(1);
    private static final Duration START_PATIENCE = Duration.ofSeconds(10);
    private static final Duration POLL_INTERVAL = Duration.ofMillis(10);

    private final List<NotificationEmitter> collectors =
            ManagementFactory.getGarbageCollectorMXBeans().stream()
                    .map(NotificationEmitter.class::cast)
                    .toList();

    private final Heap heap = new Heap();
    private final Path directory;
    private final Connections connections;
    private final Runnable onTrim;
    private final Thread reporter = new Thread(this::reportForever, "memgov");
    private final NotificationListener afterCollection = (event, back) -> LockSupport.unpark(reporter);
    private final CountDownLatch firstAttempt = new CountDownLatch(1);
    private volatile Slot slot;

    private Memgov(Path runtimeDirectory, Runnable onTrim) {
        this.directory = runtimeDirectory.resolve("public");
        this.connections = new Connections(directory);
        this.onTrim = onTrim;
    }

    /**
     * Finds the daemon in $MEMGOV_RUNTIME_DIR or /run/memgov. It returns once the first report has
     * been answered or has failed, or after ten seconds: until then the gate would read as open
     * however full the heap became.
     *
     * @param onTrim runs on the background thread when the JVM is asked to free memory. Garbage
     *     counts as used until it is collected, so this is usually {@code System::gc}.
     */
    public static Memgov start(Runnable onTrim) {
        String named = System.getenv().getOrDefault("MEMGOV_RUNTIME_DIR", "");
        Memgov memgov = new Memgov(Path.of(named.isEmpty() ? "/run/memgov" : named), onTrim);
        memgov.collectors.forEach(c -> c.addNotificationListener(memgov.afterCollection, null, null));
        memgov.reporter.setDaemon(true);
        memgov.reporter.start();
        try {
            memgov.firstAttempt.await(START_PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
        return memgov;
    }

    /** Starts a request for permits from this pool. "parser" and "job" need no policy. */
    public PermitRequest request(String pool) {
        return new PermitRequest(connections, Map.of("pool", pool), reason -> {});
    }

    /** Whether to hold off new work. It reads memory and no more. */
    public boolean isGateClosed() {
        Slot current = slot;
        return current != null && current.isClosed();
    }

    /** Whether the gate is being told by a daemon. */
    public boolean isConnected() {
        return slot != null;
    }

    /** Returns true once the gate is open, or false at the timeout. */
    public boolean awaitOpen(Duration timeout) throws InterruptedException {
        long start = System.nanoTime();
        while (isGateClosed()) {
            if (Duration.ofNanos(System.nanoTime() - start).compareTo(timeout) >= 0) {
                return false;
            }
            Thread.sleep(POLL_INTERVAL.toMillis());
        }
        return true;
    }

    /** Stops the reports. Permits that are held stay so until each is closed. */
    @Override
    public void close() {
        reporter.interrupt();
        connections.close();
        for (NotificationEmitter collector : collectors) {
            try {
                collector.removeNotificationListener(afterCollection);
            } catch (ListenerNotFoundException closedBefore) {
                return;
            }
        }
    }

    private void reportForever() {
        while (!reporter.isInterrupted()) {
            try (Varlink daemon = new Varlink(directory)) {
                reportTo(daemon);
            } catch (IOException away) {
                firstAttempt.countDown();
                LockSupport.parkNanos(RETRY_INTERVAL.toNanos());
            } catch (InterruptedException closed) {
                break;
            }
            if (slot != null && !slot.isClosed()) {
                slot = null;
            }
        }
        slot = null;
    }

    private void reportTo(Varlink daemon) throws IOException, InterruptedException {
        if (!(daemon.call("GetSlot", Map.of()).get("slot") instanceof String name)) {
            throw new IOException("memgovd named no slot");
        }
        Slot mapped = new Slot(directory.resolve(name));
        int trims = mapped.trims();
        while (!reporter.isInterrupted() && !mapped.isRetired()) {
            daemon.call("ReportHeap", Map.of("used_bytes", heap.used(), "limit_bytes", heap.limit()));
            slot = mapped;
            firstAttempt.countDown();
            if (trims != mapped.trims()) {
                trims = mapped.trims();
                trim();
            } else {
                LockSupport.parkNanos(REPORT_INTERVAL.toNanos());
            }
        }
    }

    /** A callback that fails must not stop the reports. */
    private void trim() {
        try {
            onTrim.run();
        } catch (RuntimeException failure) {
            reporter.getUncaughtExceptionHandler().uncaughtException(reporter, failure);
        }
    }
}
