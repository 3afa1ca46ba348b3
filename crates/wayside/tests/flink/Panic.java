package wayside.flink;

/** Makes the native library panic, by asking a router for what only the sequencer does. */
public final class Panic {
    private Panic() {}

    public static void main(String[] arguments) throws Exception {
        try (Native router = new Native("\"router\"", "{}")) {
            router.call(Native.OFFER, 0, Native.NOTHING, (kind, number, bytes) -> {});
        } catch (RuntimeException e) {
            System.out.println("caught: " + e.getMessage());
        }
    }
}
