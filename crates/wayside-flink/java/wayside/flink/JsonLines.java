package wayside.flink;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import org.apache.flink.api.common.serialization.BulkWriter;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.functions.sink.filesystem.OutputFileConfig;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;

/** Files of JSON Lines, on any of Flink's file systems. */
public final class JsonLines {
    private static final int BUFFER_BYTES = 64 << 10;

    private JsonLines() {}

    /** Writes as {@code wayside flink submit} does: each checkpoint completes one file for each subtask. */
    public static FileSink<String> sink(Path folder) {
        // As a row format, each row would cost two calls of the system.
        return FileSink.<String>forBulkFormat(folder, file -> new Writer(new BufferedOutputStream(file, BUFFER_BYTES)))
                .withBucketAssigner(new BasePathBucketAssigner<>())
                .withOutputFileConfig(new OutputFileConfig("part", ".jsonl"))
                .build();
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
