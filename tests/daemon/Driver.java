import io.memgov.Memgov;
import io.memgov.Permit;
import io.memgov.PermitRequest;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;

/** Does what each line of input says with the Java library, and answers with a line. */
public class Driver {
    static final int BLOCK_BYTES = 16_000;
    static final List<byte[]> live = new ArrayList<>();
    static volatile Object garbage;
    static volatile Permit permit;
    static Thread waiter;

    static void churn() {
        try {
            for (; ; Thread.sleep(10)) {
                for (int i = 0; i < 100; i++) {
                    garbage = new byte[BLOCK_BYTES];
                }
            }
        } catch (InterruptedException stopped) {
            return;
        }
    }

    static void waitFor(PermitRequest request) {
        try {
            permit = request.acquire();
            System.out.println("granted " + permit.reservedBytes());
        } catch (IOException | InterruptedException failure) {
            System.out.println(failure);
        }
    }

    static Object obey(Memgov memgov, String[] words) throws IOException, InterruptedException {
        long number = Long.parseLong(words[1]);
        PermitRequest request = memgov.request(words.length > 2 ? words[2] : "parser");
        switch (words[0]) {
            case "live" -> {
                while ((long) live.size() * BLOCK_BYTES < number) {
                    live.add(new byte[BLOCK_BYTES]);
                }
            }
            case "churn" -> {
                Thread thread = new Thread(Driver::churn);
                thread.setDaemon(true);
                thread.start();
            }
            case "wait" -> {
                waiter = new Thread(() -> waitFor(request.bytes(number).lane("a \"\\ \u00e9")));
                waiter.start();
                return null;
            }
            case "learn" -> waitFor(request.learn("document"));
            case "try" -> {
                List<String> reasons = new ArrayList<>();
                boolean granted = request.onWaiting(reasons::add).tryAcquire(Duration.ofMillis(number)).isPresent();
                return granted + " " + reasons;
            }
            case "interrupt" -> {
                waiter.interrupt();
                return null;
            }
            case "use" -> permit.reportUse(number);
            case "release" -> {
                permit.succeeded(number);
                permit.close();
                permit.close();
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
        return words[0].equals("learn") ? null : "ok";
    }

    public static void main(String[] arguments) throws InterruptedException {
        try (Memgov memgov = Memgov.start(() -> {})) {
            for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
                Object answer;
                try {
                    answer = obey(memgov, input.nextLine().split(" "));
                } catch (IOException failure) {
                    answer = failure;
                }
                if (answer != null) {
                    System.out.println(answer);
                }
            }
        }
    }
}
