import io.memgov.Memgov;
import io.memgov.Permit;
import io.memgov.PermitRequest;
import java.io.FileInputStream;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/**
 * Parses each file on a thread of its own. Only as many are in memory at once as the heap, and
 * every limit above the JVM, has room for.
 *
 * <pre>java -Xmx64m -cp /usr/share/java/memgov.jar Parsers.java FILE...</pre>
 */
public class Parsers {
    /** Stands in for a parser that holds the whole document. */
    static long countLines(Path file) throws Exception {
        byte[] document;
        try (InputStream input = new FileInputStream(file.toFile())) {
            document = input.readAllBytes();
        }
        Thread.sleep(100);
        long lines = 0;
        for (byte b : document) {
            lines += b == '\n' ? 1 : 0;
        }
        return lines;
    }

    static String parse(PermitRequest request, Path file) throws Exception {
        try (Permit permit = request.bytes(2 * Files.size(file)).acquire()) {
            return countLines(file) + " lines in " + file + ", with " + permit.reservedBytes() + " bytes";
        }
    }

    public static void main(String[] files) throws Exception {
        ExecutorService threads = Executors.newCachedThreadPool();
        try (Memgov memgov = Memgov.start(System::gc)) {
            PermitRequest request = memgov.request("parser").name("count-lines");
            List<Future<String>> results = new ArrayList<>();
            for (String file : files) {
                results.add(threads.submit(() -> parse(request, Path.of(file))));
            }
            for (Future<String> result : results) {
                System.out.println(result.get());
            }
        } finally {
            threads.shutdownNow();
        }
    }
}
