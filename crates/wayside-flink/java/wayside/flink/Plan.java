package wayside.flink;

import java.io.DataInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.stream.IntStream;
import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.ExecutionOptions;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.configuration.StateRecoveryOptions;
import org.apache.flink.core.execution.CheckpointingMode;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.runtime.checkpoint.OperatorState;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;
import org.apache.flink.runtime.state.OperatorStateHandle;
import org.apache.flink.runtime.state.filesystem.AbstractFsCheckpointStorageAccess;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraphHasherV2;
import org.apache.flink.streaming.api.transformations.TwoInputTransformation;

/** Has the rules compiled and split into stages, and builds their operators. See lib.rs for how those work together. */
final class Plan {
    /** Each key group has engines of its own, so there are few. Many a parallelism divides this number. */
    private static final int GROUPS = 24;
    /**
     * Up to this parallelism the sequencer's task is the only router. Sending an epoch to another task costs about as
     * much as decoding it, which pays only when the stages can take more than one router gives.
     */
    private static final int SERVED_BY_ONE_ROUTER = 2;

    private final String uid;
    private final Repository repository;
    private final ObjectNode job;
    private final byte[] offer;
    private JsonNode plan;

    /**
     * @param job as job.rs reads it, but for what is settled here
     * @param offer as rulebook.rs reads it, but for the modules
     */
    Plan(StreamExecutionEnvironment env, String uid, Repository repository, ObjectNode job, ObjectNode offer)
            throws IOException {
        check(env.getConfiguration());
        this.uid = uid;
        this.repository = repository;
        this.job = job.deepCopy();
        this.offer = Json.bytes(
                offer.put("submission", UUID.randomUUID().toString()).set("modules", repository.read()));
        int parallelism = Math.max(env.getParallelism(), 1);
        int twice = (2 * parallelism + GROUPS - 1) / GROUPS * GROUPS;
        this.job.put("groups", env.getMaxParallelism() > 0 ? env.getMaxParallelism() : twice);
        // After a savepoint, the stages follow from those that it has.
        byte[] saved = savedState(env.getConfiguration().get(StateRecoveryOptions.SAVEPOINT_PATH));
        try (Native sequencer = new Native(Sequencer.ROLE, this.job.toString())) {
            Native.Listener listener = (kind, number, bytes) -> plan = kind == Native.PLAN ? Json.read(bytes) : plan;
            if (saved != null) {
                sequencer.call(Native.RESTORE, 0, saved, listener);
            }
            sequencer.call(Native.OFFER, 0, this.offer, listener);
        } catch (RuntimeException e) {
            throw new IllegalArgumentException(e.getMessage(), e);
        }
        if (parallelism > groups()) {
            throw new IllegalArgumentException("the job's parallelism can be at most " + groups()
                    + "; one that starts without a savepoint can have more, with pipeline.max-parallelism");
        }
        this.job.put("groups", groups()).put("stages", stages().size());
    }

    /** Only the sequencer saves events, so none may be under way between the operators at a checkpoint. */
    private static void check(ReadableConfig config) {
        if (config.get(CheckpointingOptions.ENABLE_UNALIGNED)
                || config.get(CheckpointingOptions.CHECKPOINTING_CONSISTENCY_MODE) != CheckpointingMode.EXACTLY_ONCE
                || config.get(ExecutionOptions.RUNTIME_MODE) != RuntimeExecutionMode.STREAMING) {
            throw new IllegalArgumentException("Wayside needs Flink's defaults: execution.runtime-mode=STREAMING, "
                    + "execution.checkpointing.mode=EXACTLY_ONCE and execution.checkpointing.unaligned.enabled=false");
        }
    }

    /** The sequencer's state in a savepoint or a retained checkpoint; null if there is none. */
    private byte[] savedState(String savepoint) throws IOException {
        if (savepoint == null) {
            return null;
        }
        var location = AbstractFsCheckpointStorageAccess.resolveCheckpointPointer(savepoint);
        OperatorID id = new OperatorID(StreamGraphHasherV2.generateUserSpecifiedHash(uid + "-sequencer"));
        try (DataInputStream input = new DataInputStream(location.getMetadataHandle().openInputStream())) {
            var metadata = Checkpoints.loadCheckpointMetadata(
                    input, Plan.class.getClassLoader(), location.getExternalPointer());
            for (OperatorState operator : metadata.getOperatorStates()) {
                if (operator.getOperatorID().equals(id) && operator.hasSubtaskStates()) {
                    OperatorStateHandle handle = operator.getState(0).getRawOperatorState().iterator().next();
                    try (FSDataInputStream state = handle.openInputStream()) {
                        state.seek(handle.getStateNameToPartitionOffsets().values().iterator().next().getOffsets()[0]);
                        return NativeOperator.readState(state);
                    }
                }
            }
        }
        return null;
    }

    private int groups() {
        return plan.get("groups").asInt();
    }

    /** A line about each stage. There is at least one, for rules that may come later. */
    List<String> stages() {
        List<String> stages = new ArrayList<>();
        plan.get("stages").forEach(stage -> stages.add("stage " + (stages.size() + 1) + ": " + stage.asText()));
        return stages.isEmpty() ? List.of("stage 1") : stages;
    }

    /** The types that the rules read, each with its subtypes. */
    JsonNode inputs() {
        return plan.get("inputs");
    }

    /** The EPL that a server needs to take the rows. */
    String results() {
        return plan.get("results").asText();
    }

    /** Returns the rows. `feed` is null unless the pages come from a server. */
    DataStream<String> apply(DataStream<byte[]> pages, Feed feed) {
        boolean routes = pages.getExecutionEnvironment().getParallelism() <= SERVED_BY_ONE_ROUTER;
        var operator = new Sequencer(job.toString(), offer, repository, feed, routes);
        var sequencer = pages.transform(uid + " sequencer", Types.STRING, operator).uid(uid + "-sequencer");
        // The head of a chain decides its maximum parallelism, which a savepoint fixes.
        sequencer.forceNonParallel().startNewChain();
        DataStream<byte[]> control = sequencer.getSideOutput(NativeOperator.tag(Native.CONTROL)).broadcast();
        // Routers have no state, so a savepoint fits a job with them or without.
        var router = sequencer;
        if (!routes) {
            var events = sequencer.getSideOutput(NativeOperator.tag(Native.EVENTS)).rebalance();
            router = step("router", events, control, Native.EVENTS).uid(uid + "-router");
        }

        List<SingleOutputStreamOperator<String>> senders = new ArrayList<>(List.of(router));
        KeySelector<byte[], Integer> key = new GroupKey(groups());
        for (String name : stages()) {
            int index = senders.size() - 1;
            var extras = index == 0 ? null : parcels(senders.subList(1, senders.size()), Native.EXTRAS).broadcast();
            var parcels = parcels(senders, index).keyBy(key, Types.INT);
            var stage = step(name, parcels, extras == null ? control : union(control, extras), index);
            // Flink keys an operator by itself only if both of its inputs are keyed.
            @SuppressWarnings("unchecked")
            var transformation = (TwoInputTransformation<byte[], byte[], String>) stage.getTransformation();
            transformation.setStateKeySelectors(key, null);
            transformation.setStateKeyType(Types.INT);
            senders.add(stage.uid(uid + "-stage-" + index).setMaxParallelism(groups()));
        }
        var results = parcels(senders.subList(1, senders.size()), Native.RESULTS).rebalance();
        return step("merger", results, control, Native.RESULTS).uid(uid + "-merger").forceNonParallel();
    }

    private SingleOutputStreamOperator<String> step(
            String name, DataStream<byte[]> parcels, DataStream<byte[]> control, int kind) {
        return parcels.connect(control).transform(uid + " " + name, Types.STRING, new Step(job.toString(), kind));
    }

    private static DataStream<byte[]> parcels(List<SingleOutputStreamOperator<String>> senders, int kind) {
        var streams = senders.stream().<DataStream<byte[]>>map(one -> one.getSideOutput(NativeOperator.tag(kind)));
        return streams.reduce(Plan::union).orElseThrow();
    }

    @SuppressWarnings("unchecked") // For the array that it takes.
    private static DataStream<byte[]> union(DataStream<byte[]> one, DataStream<byte[]> other) {
        return one.union(other);
    }

    /** Gives a parcel a key that Flink hashes to the parcel's key group. */
    private record GroupKey(int[] keys) implements KeySelector<byte[], Integer> {
        GroupKey(int groups) {
            this(IntStream.range(0, groups).map(group -> keyOf(group, groups)).toArray());
        }

        private static int keyOf(int group, int groups) {
            int key = 0;
            while (KeyGroupRangeAssignment.assignToKeyGroup(key, groups) != group) {
                key++;
            }
            return key;
        }

        @Override
        public Integer getKey(byte[] parcel) {
            return keys[ByteBuffer.wrap(parcel).getInt()];
        }
    }
}
