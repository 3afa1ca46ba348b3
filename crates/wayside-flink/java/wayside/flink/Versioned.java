package wayside.flink;

import java.io.IOException;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.core.memory.DataInputDeserializer;
import org.apache.flink.core.memory.DataOutputSerializer;
import org.apache.flink.util.function.BiConsumerWithException;
import org.apache.flink.util.function.FunctionWithException;

/** How the source and the sink save their state. */
record Versioned<T>(
        BiConsumerWithException<T, DataOutputSerializer, IOException> write,
        FunctionWithException<DataInputDeserializer, T, IOException> read)
        implements SimpleVersionedSerializer<T> {
    @Override
    public int getVersion() {
        return 1;
    }

    @Override
    public byte[] serialize(T value) throws IOException {
        DataOutputSerializer output = new DataOutputSerializer(256);
        write.accept(value, output);
        return output.getCopyOfBuffer();
    }

    @Override
    public T deserialize(int version, byte[] bytes) throws IOException {
        if (version != getVersion()) {
            throw new IOException("the savepoint has format %d, and this release reads %d; upgrade Wayside"
                    .formatted(version, getVersion()));
        }
        return read.apply(new DataInputDeserializer(bytes));
    }
}
