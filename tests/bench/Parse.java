import com.sun.management.ThreadMXBean;
import io.memgov.Memgov;
import io.memgov.Permit;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import javax.xml.parsers.DocumentBuilderFactory;

/** Parses XML files into trees. usage: Parse THREADS|permits FILE... */
public class Parse {
    static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

    /** Returns what it allocated, which is the most that it can have held. */
    static long parse(String file) throws Exception {
        long bytes = THREADS.getCurrentThreadAllocatedBytes();
        long nanoseconds = THREADS.getCurrentThreadCpuTime();
        var tree = DocumentBuilderFactory.newInstance().newDocumentBuilder().parse(new File(file));
        int items = tree.getElementsByTagName("item").getLength();
        double seconds = (THREADS.getCurrentThreadCpuTime() - nanoseconds) / 1e9;
        System.out.printf("done %d%n0m%.2fs%n", items, seconds);
        return THREADS.getCurrentThreadAllocatedBytes() - bytes;
    }

    static long parse(Memgov memgov, String file) throws Exception {
        try (Permit permit = memgov.request("parser").learn(file).acquire()) {
            long bytes = parse(file);
            permit.succeeded(bytes);
            return bytes;
        }
    }

    public static void main(String[] arguments) throws Exception {
        boolean governed = arguments[0].equals("permits");
        List<String> files = Arrays.asList(arguments).subList(1, arguments.length);
        ExecutorService pool = Executors.newFixedThreadPool(governed ? files.size() : Integer.parseInt(arguments[0]));
        try (Memgov memgov = governed ? Memgov.start(System::gc) : null) {
            pool.invokeAll(files.stream()
                    .map(file -> (Callable<Long>) () -> governed ? parse(memgov, file) : parse(file))
                    .toList());
        } finally {
            pool.shutdown();
        }
    }
}
