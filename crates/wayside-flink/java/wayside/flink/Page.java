package wayside.flink;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.OptionalLong;

/** Events on their way to the sequencer, many in one record. Each is its time, its length and its JSON. */
final class Page {
    private ByteBuffer buffer = ByteBuffer.allocate(1 << 16);

    /** The least time of a page's events. As for the sequencer, an empty record is none. */
    static OptionalLong earliestMs(byte[] page) {
        long leastMs = Long.MAX_VALUE;
        boolean hasEvents = false;
        for (ByteBuffer events = ByteBuffer.wrap(page); events.hasRemaining(); ) {
            long timeMs = events.getLong();
            int length = events.getInt();
            if (length > 0) {
                leastMs = Math.min(leastMs, timeMs);
                hasEvents = true;
            }
            events.position(events.position() + length);
        }
        return hasEvents ? OptionalLong.of(leastMs) : OptionalLong.empty();
    }

    void add(long timeMs, byte[] json) {
        int needed = buffer.position() + Long.BYTES + Integer.BYTES + json.length;
        if (needed > buffer.capacity()) {
            buffer = ByteBuffer.allocate(2 * needed).put(buffer.flip());
        }
        buffer.putLong(timeMs).putInt(json.length).put(json);
    }

    int size() {
        return buffer.position();
    }

    /** Leaves the page empty. */
    byte[] take() {
        byte[] bytes = Arrays.copyOf(buffer.array(), size());
        buffer.clear();
        return bytes;
    }
}
