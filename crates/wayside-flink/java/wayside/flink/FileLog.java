package wayside.flink;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.Path;

/** The input files as `wayside flink submit` has sorted them: one long {@link Page}. A position counts its bytes. */
record FileLog(String name, String file) implements Log {
    private static final int HEAD_BYTES = Long.BYTES + Integer.BYTES;

    @Override
    public boolean isBounded() {
        return true;
    }

    @Override
    public Part read(long position) throws IOException {
        Path path = new Path(file);
        for (int most = 1 << 20; ; most *= 2) {
            ByteBuffer bytes = ByteBuffer.allocate(most);
            try (FSDataInputStream input = path.getFileSystem().open(path)) {
                input.seek(position);
                bytes.limit(input.readNBytes(bytes.array(), 0, most));
            }
            int end = 0;
            long lastMs = 0;
            while (end + HEAD_BYTES <= bytes.limit()
                    && bytes.getInt(end + Long.BYTES) <= bytes.limit() - end - HEAD_BYTES) {
                lastMs = bytes.getLong(end);
                end += HEAD_BYTES + bytes.getInt(end + Long.BYTES);
            }
            if (end > 0) {
                return new Part(Arrays.copyOf(bytes.array(), end), lastMs, position + end);
            } else if (!bytes.hasRemaining()) {
                return null;
            } else if (bytes.limit() < most) {
                throw new IOException(file + " is cut short; submit the job again");
            }
        }
    }
}
