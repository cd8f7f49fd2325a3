package io.memgov;

import java.io.EOFException;
import java.io.IOException;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;

/** One blocking connection to the workloads' socket. */
final class Varlink implements AutoCloseable {
    private static final int REPLY_MAX = 16384;

    private final SocketChannel channel;
    private final ByteBuffer input = ByteBuffer.allocate(REPLY_MAX);

    Varlink(Path socket) throws IOException {
        channel = SocketChannel.open(UnixDomainSocketAddress.of(socket));
    }

    /** Takes the parameters and returns the reply as JSON text. An error is an exception. */
    String call(String method, String parameters) throws IOException {
        String call = "{\"method\":\"io.memgov." + method + "\",\"parameters\":" + parameters + "}\0";
        channel.write(StandardCharsets.UTF_8.encode(call));
        input.clear();
        do {
            if (!input.hasRemaining() || channel.read(input) < 0) {
                throw new EOFException("memgovd closed the connection");
            }
        } while (input.get(input.position() - 1) != 0);
        String reply = new String(input.array(), 0, input.position() - 1, StandardCharsets.UTF_8);
        if (reply.contains("\"error\":")) {
            throw new IOException(reply);
        }
        return reply;
    }

    @Override
    public void close() throws IOException {
        channel.close();
    }
}
