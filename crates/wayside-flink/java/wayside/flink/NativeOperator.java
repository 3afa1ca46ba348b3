package wayside.flink;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.metrics.Counter;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.OutputTag;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Hosts a native operator. Rows leave by the main output, and parcels by a side output for each kind. */
abstract class NativeOperator extends AbstractStreamOperator<String> {
    static final String ROUTER = "\"router\"";
    static final Logger NEWS = LoggerFactory.getLogger("wayside");
    static final TypeInformation<byte[]> BYTES = PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;

    private static final long serialVersionUID = 1;
    private static final int PROBLEMS_LOGGED = 20;

    final String job;
    private transient Native host;
    private transient Map<Integer, OutputTag<byte[]>> tags;
    private transient Map<String, Counter> counters;

    NativeOperator(String job) {
        this.job = job;
    }

    static OutputTag<byte[]> tag(int kind) {
        return new OutputTag<>("kind " + kind, BYTES);
    }

    static byte[] readState(InputStream stream) throws IOException {
        DataInputStream input = new DataInputStream(stream);
        byte[] state = new byte[input.readInt()];
        input.readFully(state);
        return state;
    }

    static void writeState(OutputStream stream, byte[] state) throws IOException {
        DataOutputStream output = new DataOutputStream(stream);
        output.writeInt(state.length);
        output.write(state);
    }

    final void start(String role) {
        host = new Native(role, job);
        tags = new HashMap<>();
        counters = new HashMap<>();
    }

    final boolean call(int verb, long number, byte[] bytes) throws IOException {
        return host.call(verb, number, bytes, this::frame);
    }

    /** Returns the state of each key group that has any. */
    final Map<Integer, byte[]> save() throws IOException {
        Map<Integer, byte[]> states = new HashMap<>();
        host.call(Native.SAVE, 0, Native.NOTHING, (kind, group, state) -> states.put((int) group, state));
        return states;
    }

    void frame(int kind, long number, byte[] bytes) throws IOException {
        switch (kind) {
            case Native.ROW -> output.collect(new StreamRecord<>(Json.text(bytes), number));
            // More rows of the clock's own instant may follow.
            case Native.CLOCK -> output.emitWatermark(new Watermark(number - 1));
            case Native.BAD_RECORD -> problem("badRecords", bytes);
            case Native.LATE -> problem("lateEvents", bytes);
            case Native.FAULT -> problem("runTimeErrors", bytes);
            default -> output.collect(tags.computeIfAbsent(kind, NativeOperator::tag), new StreamRecord<>(bytes));
        }
    }

    /** Adds one to a metric, and returns it. */
    final long count(String metric) {
        Counter counter = counters.computeIfAbsent(metric, getMetricGroup()::counter);
        counter.inc();
        return counter.getCount();
    }

    private void problem(String metric, byte[] text) {
        long count = count(metric);
        if (count <= PROBLEMS_LOGGED || Long.bitCount(count) == 1) {
            NEWS.warn("{} ({}: {})", Json.text(text), metric, count);
        }
    }

    @Override
    public void close() throws Exception {
        if (host != null) {
            host.close();
        }
        super.close();
    }
}
