package wayside.flink;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.util.Arrays;
import org.apache.flink.api.common.serialization.BulkWriter;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.connector.file.src.reader.StreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.functions.sink.filesystem.OutputFileConfig;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;

/** Files of JSON Lines, on any of Flink's file systems. */
public final class JsonLines {
    private static final int BUFFER_BYTES = 64 << 10;

    private JsonLines() {}

    /** For a {@code FileSource}: gives each line that is not empty as its bytes, for {@link Epl#applyToBytes}. */
    public static StreamFormat<byte[]> format() {
        return new Format();
    }

    /** Writes as {@code wayside flink submit} does: each checkpoint completes one file for each subtask. */
    public static FileSink<String> sink(Path folder) {
        // As a row format, each row would cost two calls of the system.
        return FileSink.<String>forBulkFormat(folder, file -> new Writer(new BufferedOutputStream(file, BUFFER_BYTES)))
                .withBucketAssigner(new BasePathBucketAssigner<>())
                .withOutputFileConfig(new OutputFileConfig("part", ".jsonl"))
                .build();
    }

    private static final class Format extends SimpleStreamFormat<byte[]> {
        private static final long serialVersionUID = 1;

        @Override
        public Reader<byte[]> createReader(Configuration config, FSDataInputStream file) {
            return new Lines(file);
        }

        @Override
        public TypeInformation<byte[]> getProducedType() {
            return NativeOperator.BYTES;
        }
    }

    private static final class Lines implements StreamFormat.Reader<byte[]> {
        private static final VarHandle WORDS =
                MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
        private static final long EACH_BYTE = 0x0101010101010101L;

        private final InputStream file;
        private byte[] buffer = new byte[BUFFER_BYTES];
        /** The part of the buffer that is still to be given. */
        private int start, end;

        Lines(InputStream file) {
            this.file = file;
        }

        @Override
        public byte[] read() throws IOException {
            for (int searched = 0; ; searched = 0) {
                int stop;
                while ((stop = lineFeed(start + searched)) == end) {
                    searched = end - start;
                    if (!fill()) {
                        stop = end;
                        break;
                    }
                }
                if (start == end) {
                    return null;
                }
                int from = start, to = stop > from && buffer[stop - 1] == '\r' ? stop - 1 : stop;
                start = Math.min(stop + 1, end);
                if (from < to) {
                    return Arrays.copyOfRange(buffer, from, to);
                }
            }
        }

        /** Where the next one is, or else the end. It looks at eight bytes at a time. */
        private int lineFeed(int from) {
            int at = from;
            for (; at <= end - Long.BYTES; at += Long.BYTES) {
                long word = (long) WORDS.get(buffer, at) ^ EACH_BYTE * '\n';
                long zeros = (word - EACH_BYTE) & ~word & EACH_BYTE << 7;
                if (zeros != 0) {
                    return at + Long.numberOfTrailingZeros(zeros) / Byte.SIZE;
                }
            }
            while (at < end && buffer[at] != '\n') {
                at++;
            }
            return at;
        }

        /** Returns false at the end of the file. */
        private boolean fill() throws IOException {
            System.arraycopy(buffer, start, buffer, 0, end - start);
            end -= start;
            start = 0;
            if (end == buffer.length) {
                buffer = Arrays.copyOf(buffer, Math.multiplyExact(end, 2));
            }
            int count = file.read(buffer, end, buffer.length - end);
            end += Math.max(count, 0);
            return count >= 0;
        }

        @Override
        public void close() throws IOException {
            file.close();
        }
    }

    private record Writer(OutputStream file) implements BulkWriter<String> {
        @Override
        public void addElement(String row) throws IOException {
            file.write(Json.bytes(row));
            file.write('\n');
        }

        @Override
        public void flush() throws IOException {
            file.flush();
        }

        @Override
        public void finish() throws IOException {
            flush();
        }
    }
}
