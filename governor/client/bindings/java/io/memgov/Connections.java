package io.memgov;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** The way to the daemon for permits. A few idle connections are kept. Thread-safe. */
final class Connections implements AutoCloseable {
    private static final int IDLE_MAX = 16;

    private static final ExecutorService OPENERS =
            Executors.newCachedThreadPool(work -> {
                Thread thread = new Thread(work, "memgov-fifo");
                thread.setDaemon(true);
                return thread;
            });

    private final Path directory;
    private final Deque<Varlink> idle = new ArrayDeque<>();
    private boolean closed;

    Connections(Path directory) {
        this.directory = directory;
    }

    synchronized Varlink take() throws IOException {
        for (Varlink connection; (connection = idle.poll()) != null; connection.close()) {
            try {
                if (connection.isOpen()) {
                    return connection;
                }
            } catch (IOException reset) {
                continue;
            }
        }
        return new Varlink(directory);
    }

    synchronized void giveBack(Varlink connection) {
        if (closed || idle.size() == IDLE_MAX) {
            connection.close();
        } else {
            idle.push(connection);
        }
    }

    /** On another thread: Java has no O_NONBLOCK, so this blocks if the daemon has just died. */
    FileChannel openFifo(String name) throws IOException, InterruptedException {
        CompletableFuture<FileChannel> opened = new CompletableFuture<>();
        OPENERS.execute(() -> {
            try {
                opened.complete(FileChannel.open(directory.resolve(name), StandardOpenOption.WRITE));
            } catch (IOException failure) {
                opened.completeExceptionally(failure);
            }
        });
        try {
            return opened.get(Varlink.ANSWER_PATIENCE.toMillis(), TimeUnit.MILLISECONDS);
        } catch (ExecutionException | TimeoutException failure) {
            opened.thenAccept(Connections::closeFifo);
            throw new IOException("cannot open the permit's FIFO", failure);
        } catch (InterruptedException stopped) {
            opened.thenAccept(Connections::closeFifo);
            throw stopped;
        }
    }

    static void closeFifo(FileChannel fifo) {
        try {
            fifo.close();
        } catch (IOException closedAnyway) {
            return;
        }
    }

    @Override
    public synchronized void close() {
        closed = true;
        idle.forEach(Varlink::close);
        idle.clear();
    }
}
