package wayside.flink;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;

/** One operator of the Rust library. Its errors and panics are thrown as {@link RuntimeException}s. */
final class Native implements AutoCloseable {
    /** The verbs of host.rs. */
    static final int TAKE = 0, ADVANCE = 1, OFFER = 2, SAVE = 3, RESTORE = 4;

    /** The kinds of frames of wire.rs. Any other is the index of a stage. */
    static final int EVENTS = -1, RESULTS = -2, CONTROL = -3, ROW = -4, CLOCK = -5, STATE = -6, BAD_RECORD = -7,
            LATE = -8, FAULT = -9, CHANGED = -10, REFUSED = -11, PLAN = -12, EXTRAS = -13;

    static final byte[] NOTHING = {};

    interface Listener {
        void frame(int kind, long number, byte[] bytes) throws IOException;
    }

    private static boolean isLoaded;

    private final long handle;

    /** Both arguments are JSON. */
    Native(String role, String job) {
        load();
        handle = open(Json.bytes("{\"role\":" + role + ",\"job\":" + job + "}"));
    }

    /** Tells whether there was any frame. */
    boolean call(int verb, long number, byte[] bytes, Listener listener) throws IOException {
        byte[] answer = call(handle, verb, number, bytes);
        for (ByteBuffer frames = ByteBuffer.wrap(answer); frames.hasRemaining(); ) {
            int kind = frames.getInt();
            long value = frames.getLong();
            int end = frames.getInt() + frames.position();
            listener.frame(kind, value, Arrays.copyOfRange(answer, frames.position(), end));
            frames.position(end);
        }
        return answer.length > 0;
    }

    @Override
    public void close() {
        close(handle);
    }

    /** A JVM loads one file for one class loader only, and each job has its own. So each loads a copy. */
    private static synchronized void load() {
        if (isLoaded) {
            return;
        }
        String name = System.mapLibraryName("wayside_flink");
        try (InputStream library = Native.class.getResourceAsStream(name)) {
            if (library == null) {
                throw new IllegalStateException(
                        "the jar has no " + name + "; build it with `scripts/flink jar` on a system like this one");
            }
            Path copy = Files.createTempFile("wayside", name);
            try {
                Files.copy(library, copy, StandardCopyOption.REPLACE_EXISTING);
                System.load(copy.toString());
            } finally {
                copy.toFile().delete();
            }
        } catch (IOException e) {
            throw new UncheckedIOException("cannot copy " + name + " to java.io.tmpdir", e);
        }
        isLoaded = true;
    }

    private static native long open(byte[] config);

    private static native byte[] call(long handle, int verb, long number, byte[] bytes);

    private static native void close(long handle);
}
