package io.memgov;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.management.ListenerNotFoundException;
import javax.management.NotificationEmitter;
import javax.management.NotificationListener;

/**
 * This JVM's gate. One background thread reports the heap, and reconnects after a restart of the
 * daemon, so only {@link #start} waits for memgovd. Without a daemon the gate is open. Thread-safe.
 */
public final class Memgov implements AutoCloseable {
    private static final Duration REPORT_INTERVAL = Duration.ofMillis(100);
    private static final Duration RETRY_INTERVAL = Duration.ofSeconds(1);
    private static final Duration START_PATIENCE = Duration.ofSeconds(10);
    private static final Duration POLL_INTERVAL = Duration.ofMillis(10);
    private static final Pattern SLOT_NAME = Pattern.compile("\"slot\":\\s*\"([\\w/]+)\"");

    /**
     * The old generation, or a collector's only pool. The young one is mostly garbage, and the JVM
     * runs out of memory when what survives it has nowhere to go.
     */
    private final List<MemoryPoolMXBean> pools =
            ManagementFactory.getMemoryPoolMXBeans().stream()
                    .filter(pool -> pool.getType() == MemoryType.HEAP && pool.isUsageThresholdSupported())
                    .toList();

    private final List<NotificationEmitter> collectors =
            ManagementFactory.getGarbageCollectorMXBeans().stream()
                    .map(NotificationEmitter.class::cast)
                    .toList();

    private final Path directory;
    private final Runnable onTrim;
    private final Thread reporter = new Thread(this::reportForever, "memgov");
    private final NotificationListener afterCollection = (event, back) -> LockSupport.unpark(reporter);
    private final CountDownLatch firstAttempt = new CountDownLatch(1);
    private volatile Slot slot;

    private Memgov(Path runtimeDirectory, Runnable onTrim) {
        this.directory = runtimeDirectory.resolve("public");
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

    @Override
    public void close() {
        reporter.interrupt();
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
            try (Varlink daemon = new Varlink(directory.resolve("io.memgov"))) {
                reportTo(daemon);
            } catch (IOException away) {
                firstAttempt.countDown();
                LockSupport.parkNanos(RETRY_INTERVAL.toNanos());
            }
            if (slot != null && !slot.isClosed()) {
                slot = null;
            }
        }
        slot = null;
    }

    private void reportTo(Varlink daemon) throws IOException {
        Matcher name = SLOT_NAME.matcher(daemon.call("GetSlot", "{}"));
        if (!name.find()) {
            throw new IOException("memgovd named no slot");
        }
        Slot mapped = new Slot(directory.resolve(name.group(1)));
        int trims = mapped.trims();
        while (!reporter.isInterrupted() && !mapped.isRetired()) {
            daemon.call("ReportHeap", heap());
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

    private String heap() {
        long used = pools.stream().mapToLong(pool -> pool.getUsage().getUsed()).sum();
        long limit = pools.stream().mapToLong(pool -> pool.getUsage().getMax()).sum();
        return "{\"used_bytes\":" + used + ",\"limit_bytes\":"
                + (limit > 0 ? limit : Runtime.getRuntime().maxMemory()) + "}";
    }
}
