package io.memgov;

import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;

/** The shared-memory file in which memgovd publishes a cgroup's gate. */
final class Slot {
    private static final VarHandle INT =
            MethodHandles.byteBufferViewVarHandle(int[].class, ByteOrder.nativeOrder());
    private static final VarHandle LONG =
            MethodHandles.byteBufferViewVarHandle(long[].class, ByteOrder.nativeOrder());
    private static final int SIZE = 64, MAGIC = 0x4d474f56, CLOSED = 1, RETIRED = 2;
    private static final int GATE_OFFSET = 8, TRIMS_OFFSET = 12, HEARTBEAT_OFFSET = 16;
    private static final long STALE_MICROS = 5_000_000;

    private final ByteBuffer page;

    Slot(Path file) throws IOException {
        try (FileChannel channel = FileChannel.open(file)) {
            page = channel.map(FileChannel.MapMode.READ_ONLY, 0, SIZE);
        }
        if ((int) INT.get(page, 0) != MAGIC) {
            throw new IOException(file + " is not a slot");
        }
    }

    /** On Linux, nanoTime() reads the same clock as the heartbeat. */
    boolean isClosed() {
        return (int) INT.getAcquire(page, GATE_OFFSET) == CLOSED
                && Math.abs(System.nanoTime() / 1000 - (long) LONG.getAcquire(page, HEARTBEAT_OFFSET))
                        <= STALE_MICROS;
    }

    boolean isRetired() {
        return (int) INT.getAcquire(page, GATE_OFFSET) == RETIRED;
    }

    int trims() {
        return (int) INT.getAcquire(page, TRIMS_OFFSET);
    }
}
