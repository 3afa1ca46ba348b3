package wayside.flink;

import java.io.IOException;
import java.util.Map;
import org.apache.flink.runtime.state.CheckpointableKeyedStateBackend;
import org.apache.flink.runtime.state.KeyGroupRange;
import org.apache.flink.runtime.state.KeyGroupStatePartitionStreamProvider;
import org.apache.flink.runtime.state.KeyedStateCheckpointOutputStream;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.streaming.api.operators.TwoInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Hosts a router, a stage or the merger. One input has its parcels, and the other what is broadcast. */
final class Step extends NativeOperator implements TwoInputStreamOperator<byte[], byte[], String> {
    private static final long serialVersionUID = 1;

    /** The kind of its parcels, which tells what it is. */
    private final int kind;

    Step(String job, int kind) {
        super(job);
        this.kind = kind;
    }

    private boolean isStage() {
        return kind >= 0;
    }

    /** Without this, Flink would take the saved engines for timers of its own. */
    @Override
    protected boolean isUsingCustomRawKeyedState() {
        return isStage();
    }

    @Override
    public void initializeState(StateInitializationContext context) throws IOException {
        if (!isStage()) {
            start(kind == Native.EVENTS ? ROUTER : "\"merger\"");
            return;
        }
        KeyGroupRange groups = ((CheckpointableKeyedStateBackend<?>) getKeyedStateBackend()).getKeyGroupRange();
        var stage = Json.object().put("index", kind);
        stage.put("first_group", groups.getStartKeyGroup()).put("last_group", groups.getEndKeyGroup());
        start(Json.object().set("stage", stage).toString());
        for (KeyGroupStatePartitionStreamProvider state : context.getRawKeyedStateInputs()) {
            byte[] bytes = readState(state.getStream());
            if (bytes.length > 0) {
                call(Native.RESTORE, state.getKeyGroupId(), bytes);
            }
        }
    }

    @Override
    public void snapshotState(StateSnapshotContext context) throws Exception {
        Map<Integer, byte[]> states = save();
        if (isStage()) {
            KeyedStateCheckpointOutputStream stream = context.getRawKeyedOperatorStateOutput();
            for (int group : stream.getKeyGroupList()) {
                stream.startNewKeyGroup(group);
                writeState(stream, states.getOrDefault(group, Native.NOTHING));
            }
        }
    }

    @Override
    public void processElement1(StreamRecord<byte[]> parcel) throws IOException {
        call(Native.TAKE, 0, parcel.getValue());
    }

    @Override
    public void processElement2(StreamRecord<byte[]> control) throws IOException {
        call(Native.TAKE, 0, control.getValue());
    }

    @Override
    public void processWatermark(Watermark epoch) throws IOException {
        call(Native.ADVANCE, epoch.getTimestamp(), Native.NOTHING);
        // The merger's watermarks are times again.
        if (kind != Native.RESULTS || epoch.equals(Watermark.MAX_WATERMARK)) {
            output.emitWatermark(epoch);
        }
    }
}
