package io.memgov;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.util.HashMap;
import java.util.Map;

/**
 * Leave to run one task. It lasts until it is closed or the JVM ends, through restarts of the
 * daemon. No method waits or throws for the daemon's sake. Thread-safe.
 */
public final class Permit implements AutoCloseable {
    private final Connections connections;
    private final String id;
    private final long reservedBytes;
    private final Map<String, Object> release = new HashMap<>();
    private Varlink connection;
    private FileChannel fifo;

    Permit(Connections connections, Varlink connection, FileChannel fifo, String id, long reservedBytes) {
        this.connections = connections;
        this.connection = connection;
        this.fifo = fifo;
        this.id = id;
        this.reservedBytes = reservedBytes;
        release.put("permit", id);
    }

    /** What a child process needs in $MEMGOV_PERMIT, to run inside this permit. */
    public String id() {
        return id;
    }

    public long reservedBytes() {
        return reservedBytes;
    }

    /** Says how much of the reservation is in use now, so that it is not counted twice. */
    public synchronized void reportUse(long bytes) {
        if (fifo != null) {
            tell("ReportUse", Map.of("permit", id, "bytes", PermitRequest.checkedSize(bytes)));
        }
    }

    /** Says that the task succeeded with this much, which later ones of its name then reserve. */
    public synchronized void succeeded(long peakBytes) {
        release.put("peak_bytes", PermitRequest.checkedSize(peakBytes));
    }

    /** Releases it. Closing it again does nothing. */
    @Override
    public synchronized void close() {
        if (fifo == null) {
            return;
        }
        tell("Release", release);
        Connections.closeFifo(fifo);
        fifo = null;
        if (connection != null) {
            connections.giveBack(connection);
        }
    }

    /** The second try is for a daemon that has restarted. One that is away learns from the FIFO. */
    private void tell(String method, Map<String, ?> parameters) {
        for (int attempt = 0; attempt < 2; attempt++) {
            try {
                if (connection == null) {
                    connection = connections.take();
                }
                connection.send(method, "oneway", parameters);
                return;
            } catch (IOException lost) {
                if (connection != null) {
                    connection.close();
                }
                connection = null;
            }
        }
    }
}
