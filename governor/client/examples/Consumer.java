import io.memgov.Memgov;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/**
 * A consumer that fetches faster than it can process. While the gate is closed it pauses fetching
 * but keeps polling, as a Kafka consumer must to stay in its group.
 *
 * <pre>java -Xmx64m -cp /usr/share/java/memgov.jar Consumer.java 2000 [--no-gate]</pre>
 *
 * Give its unit the policy in policies/ingestion.conf.
 */
public class Consumer {
    static final int RECORD_BYTES = 100_000;

    /** Stands in for a client of a message broker. */
    static class Source {
        int left;
        boolean paused;

        List<byte[]> poll() throws InterruptedException {
            Thread.sleep(20);
            List<byte[]> records = new ArrayList<>();
            for (; !paused && left > 0 && records.size() < 10; left--) {
                records.add(new byte[RECORD_BYTES]);
            }
            return records;
        }
    }

    static void process(BlockingQueue<byte[]> queue, int count) {
        try {
            for (int i = 0; i < count; i++) {
                queue.take();
                Thread.sleep(8);
            }
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        int count = Integer.parseInt(arguments[0]), pauses = 0;
        BlockingQueue<byte[]> queue = new LinkedBlockingQueue<>();
        Thread worker = new Thread(() -> process(queue, count));
        Source source = new Source();

        source.left = count;
        try (Memgov memgov = Memgov.start(System::gc)) {
            worker.setDaemon(true);
            worker.start();
            while (source.left > 0) {
                boolean closed = arguments.length == 1 && memgov.isGateClosed();
                pauses += closed && !source.paused ? 1 : 0;
                source.paused = closed;
                queue.addAll(source.poll());
            }
            worker.join();
        }
        System.out.println("finished after " + pauses + " pauses");
    }
}
