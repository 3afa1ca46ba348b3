package wayside.flink;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.UUID;
import org.apache.flink.api.connector.sink2.Committer;
import org.apache.flink.api.connector.sink2.CommitterInitContext;
import org.apache.flink.api.connector.sink2.CommittingSinkWriter;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.SupportsCommitter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;

/**
 * Publishes rows exactly once. Each batch is saved in a checkpoint with its idempotency key, and is sent when that is
 * complete. After a failure it is sent again, and the server knows the key.
 */
record ServerSink(Server server, String job) implements Sink<String>, SupportsCommitter<ServerSink.Batch> {
    private static final int BATCH_BYTES = 1 << 20;

    /** Without a key, it is the EPL that declares the types of the batches after it. */
    record Batch(String key, byte[] body) {}

    void declare(String epl) throws IOException {
        if (!epl.isEmpty()) {
            server.deploy(Server.OWN_MODULES + job + ".results", epl);
        }
    }

    private void publish(Batch batch) throws IOException {
        try {
            String[] headers = {"Idempotency-Key", batch.key, "Content-Type", "application/x-ndjson"};
            JsonNode refused = Json.read(server.send("POST", "/events?time=@time", batch.body, headers)).get("refused");
            if (!refused.isEmpty()) {
                NativeOperator.NEWS.warn("the server has refused {} rows, as {}", refused.size(), refused.get(0));
            }
        } catch (Server.Refusal e) {
            // These rows would be refused after every restart, and hold up all others.
            if (!e.code.equals("bad-records")) {
                throw e;
            }
            NativeOperator.NEWS.warn("the server has refused a batch of rows: {}", e.getMessage());
        }
    }

    @Override
    public SinkWriter<String> createWriter(WriterInitContext context) {
        return new Writer();
    }

    @Override
    public Committer<Batch> createCommitter(CommitterInitContext context) {
        return new Sender(this);
    }

    @Override
    public SimpleVersionedSerializer<Batch> getCommittableSerializer() {
        return new Versioned<>(
                (batch, output) -> {
                    output.writeUTF(batch.key);
                    output.write(batch.body);
                },
                input -> {
                    Batch batch = new Batch(input.readUTF(), new byte[input.available()]);
                    input.readFully(batch.body);
                    return batch;
                });
    }

    private static final class Writer implements CommittingSinkWriter<String, Batch> {
        private final ByteArrayOutputStream rows = new ByteArrayOutputStream();
        private final List<Batch> batches = new ArrayList<>();

        @Override
        public void write(String line, Context context) {
            if (!line.startsWith("{")) {
                flush(false);
                batches.add(new Batch("", Json.bytes(line)));
                return;
            }
            rows.writeBytes(Json.bytes(line));
            rows.write('\n');
            if (rows.size() >= BATCH_BYTES) {
                flush(false);
            }
        }

        @Override
        public void flush(boolean isEnd) {
            if (rows.size() > 0) {
                batches.add(new Batch(UUID.randomUUID().toString(), rows.toByteArray()));
                rows.reset();
            }
        }

        @Override
        public Collection<Batch> prepareCommit() {
            List<Batch> prepared = List.copyOf(batches);
            batches.clear();
            return prepared;
        }

        @Override
        public void close() {}
    }

    private record Sender(ServerSink sink) implements Committer<Batch> {
        @Override
        public void commit(Collection<CommitRequest<Batch>> requests) throws IOException {
            for (CommitRequest<Batch> request : requests) {
                Batch batch = request.getCommittable();
                if (batch.key.isEmpty()) {
                    sink.declare(Json.text(batch.body));
                } else {
                    sink.publish(batch);
                }
            }
        }

        @Override
        public void close() {}
    }
}
