package io.memgov;

import java.io.EOFException;
import java.io.IOException;
import java.net.SocketTimeoutException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;

/** One connection to the workloads' socket. Only receiving waits, and never without a timeout. */
final class Varlink implements AutoCloseable {
    static final Duration ANSWER_PATIENCE = Duration.ofSeconds(5);
    private static final int REPLY_MAX = 16384;

    private final ByteBuffer input = ByteBuffer.allocate(REPLY_MAX);
    private final SocketChannel channel = SocketChannel.open(StandardProtocolFamily.UNIX);
    private Selector selector;

    Varlink(Path directory) throws IOException {
        try {
            selector = Selector.open();
            channel.configureBlocking(false).register(selector, SelectionKey.OP_READ);
            channel.connect(UnixDomainSocketAddress.of(directory.resolve("io.memgov")));
        } catch (IOException failure) {
            close();
            throw failure;
        }
    }

    Map<?, ?> call(String method, Map<String, ?> parameters) throws IOException, InterruptedException {
        write(Map.of("method", "io.memgov." + method, "parameters", parameters));
        return answer();
    }

    /** A reply that is due at once. */
    Map<?, ?> answer() throws IOException, InterruptedException {
        Map<?, ?> reply = receive(ANSWER_PATIENCE);
        if (reply == null) {
            throw new SocketTimeoutException("memgovd does not answer");
        }
        return reply;
    }

    /** @param flag "more" or "oneway" */
    void send(String method, String flag, Map<String, ?> parameters) throws IOException {
        write(Map.of("method", "io.memgov." + method, flag, true, "parameters", parameters));
    }

    private void write(Map<String, ?> call) throws IOException {
        ByteBuffer bytes = StandardCharsets.UTF_8.encode(Json.write(call) + "\0");
        channel.write(bytes);
        if (bytes.hasRemaining()) {
            throw new IOException("memgovd does not read");
        }
    }

    /** The parameters of the next reply, or null at the timeout. An error is an exception. */
    Map<?, ?> receive(Duration timeout) throws IOException, InterruptedException {
        long start = System.nanoTime();
        String message;
        while ((message = takeMessage()) == null) {
            long left = timeout.toNanos() - (System.nanoTime() - start);
            if (left <= 0) {
                return null;
            }
            selector.select(ready -> {}, left / 1_000_000 + 1);
            if (Thread.interrupted()) {
                throw new InterruptedException();
            }
            if (!isOpen()) {
                throw new EOFException("memgovd closed the connection");
            }
        }
        Map<?, ?> reply = Json.readObject(message);
        Map<?, ?> parameters = reply.get("parameters") instanceof Map<?, ?> map ? map : Map.of();
        if (reply.get("error") instanceof String error) {
            Object detail = parameters.values().stream().filter(String.class::isInstance).findAny().orElse(null);
            throw new RefusedException(error.substring(error.lastIndexOf('.') + 1), detail);
        }
        return parameters;
    }

    /** Takes in what has arrived, without waiting. */
    boolean isOpen() throws IOException {
        return input.hasRemaining() && channel.read(input) >= 0;
    }

    private String takeMessage() {
        for (int end = 0; end < input.position(); end++) {
            if (input.get(end) == 0) {
                String message = new String(input.array(), 0, end, StandardCharsets.UTF_8);
                input.flip().position(end + 1).compact();
                return message;
            }
        }
        return null;
    }

    /** The selector goes first, since it keeps a registered channel's descriptor open. */
    @Override
    public void close() {
        try (channel) {
            if (selector != null) {
                selector.close();
            }
        } catch (IOException closedAnyway) {
            return;
        }
    }
}
