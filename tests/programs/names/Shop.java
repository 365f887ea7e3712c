/** Blocks in Java methods. */
public class Shop {
    static int waitForCustomer() throws java.io.IOException {
        System.out.println("ready");
        return System.in.read();
    }

    static int openTill() throws java.io.IOException {
        return waitForCustomer() + 1;
    }

    public static void main(String[] arguments) throws java.io.IOException {
        System.exit(openTill());
    }
}
