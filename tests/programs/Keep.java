/** Keeps this many MiB alive on the heap for half a second. */
public class Keep {
    public static void main(String[] args) throws InterruptedException {
        byte[][] kept = new byte[16 * Integer.parseInt(args[0])][];

        for (int i = 0; i < kept.length; i++)
            kept[i] = new byte[64 << 10];
        Thread.sleep(500);
        System.out.println("kept " + kept.length / 16);
    }
}
