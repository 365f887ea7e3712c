/** Dereferences null until the JVM has taken many a SIGSEGV for it, or with an argument crashes. */
public class Nulls {
    static int[] nothing;

    public static void main(String[] arguments) throws Exception {
        int count = 0;
        for (int i = 0; i < 1000; i++) {
            try {
                count += nothing.length;
            } catch (NullPointerException expected) {
                count++;
            }
        }
        System.out.println("survived " + count);
        if (arguments.length > 0) {
            var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            ((sun.misc.Unsafe) field.get(null)).putAddress(0x1234, 1);
        }
    }
}
