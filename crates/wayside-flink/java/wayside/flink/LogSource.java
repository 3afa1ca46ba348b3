package wayside.flink;

import java.io.IOException;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SourceSplit;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.util.concurrent.ExecutorThreadFactory;
import org.apache.flink.util.function.CheckedSupplier;

/** Reads the pages of a {@link Log}, with one reader. Its only split is its position. */
record LogSource(Log log) implements Source<byte[], LogSource.Position, Boolean> {
    record Position(String splitId, long position) implements SourceSplit {}

    @Override
    public Boundedness getBoundedness() {
        return log.isBounded() ? Boundedness.BOUNDED : Boundedness.CONTINUOUS_UNBOUNDED;
    }

    @Override
    public SourceReader<byte[], Position> createReader(SourceReaderContext context) {
        return new Reader(log);
    }

    @Override
    public SimpleVersionedSerializer<Position> getSplitSerializer() {
        return new Versioned<>(
                (split, output) -> {
                    output.writeUTF(split.splitId);
                    output.writeLong(split.position);
                },
                input -> new Position(input.readUTF(), input.readLong()));
    }

    @Override
    public SplitEnumerator<Position, Boolean> createEnumerator(SplitEnumeratorContext<Position> context) {
        return new Idle();
    }

    @Override
    public SplitEnumerator<Position, Boolean> restoreEnumerator(SplitEnumeratorContext<Position> context, Boolean no) {
        return new Idle();
    }

    @Override
    public SimpleVersionedSerializer<Boolean> getEnumeratorCheckpointSerializer() {
        return new Versioned<>((nothing, output) -> {}, input -> false);
    }

    private static final class Reader implements SourceReader<byte[], Position> {
        private final Log log;
        private final ExecutorService thread =
                Executors.newSingleThreadExecutor(new ExecutorThreadFactory("wayside-log"));
        /** The positions of the checkpoints that are not complete yet. */
        private final TreeMap<Long, Long> pending = new TreeMap<>();
        private CompletableFuture<Log.Part> reading;
        private long position;
        private long clockMs = Long.MIN_VALUE;
        private long released;

        Reader(Log log) {
            this.log = log;
        }

        @Override
        public void addSplits(List<Position> restored) {
            for (Position split : restored) {
                if (!split.splitId.equals(log.name())) {
                    throw new IllegalStateException("the savepoint is of a job that read %s, and this one reads %s; "
                            .formatted(split.splitId, log.name()) + "give it the same --input and --name");
                }
                position = split.position;
            }
        }

        @Override
        public void start() {
            long from = position;
            reading = CompletableFuture.supplyAsync(CheckedSupplier.unchecked(() -> log.read(from)), thread);
        }

        @Override
        public CompletableFuture<Void> isAvailable() {
            return reading.handle((part, failure) -> null);
        }

        @Override
        public InputStatus pollNext(ReaderOutput<byte[]> output) throws Exception {
            if (!reading.isDone()) {
                return InputStatus.NOTHING_AVAILABLE;
            }
            Log.Part part = reading.get();
            if (part == null) {
                return InputStatus.END_OF_INPUT;
            }
            position = part.next();
            start();
            if (part.page().length > 0) {
                output.collect(part.page());
            }
            clockMs = Math.max(clockMs, part.clockMs());
            output.emitWatermark(new Watermark(clockMs));
            return InputStatus.MORE_AVAILABLE;
        }

        @Override
        public List<Position> snapshotState(long checkpoint) {
            pending.put(checkpoint, position);
            return List.of(new Position(log.name(), position));
        }

        /** A release that fails is made up for by the next. */
        @Override
        public void notifyCheckpointComplete(long checkpoint) {
            Long safe = pending.get(checkpoint);
            pending.headMap(checkpoint, true).clear();
            thread.execute(() -> {
                try {
                    if (safe != null && safe > released) {
                        log.release(safe);
                        released = safe;
                    }
                } catch (IOException e) {
                    NativeOperator.NEWS.warn("cannot acknowledge the {}: {}", log.name(), e.getMessage());
                }
            });
        }

        @Override
        public void notifyNoMoreSplits() {}

        @Override
        public void close() {
            thread.shutdownNow();
        }
    }

    /** There is nothing to hand out. */
    private static final class Idle implements SplitEnumerator<Position, Boolean> {
        @Override
        public void start() {}

        @Override
        public void handleSplitRequest(int subtask, String host) {}

        @Override
        public void addSplitsBack(List<Position> splits, int subtask) {}

        @Override
        public void addReader(int subtask) {}

        @Override
        public Boolean snapshotState(long checkpoint) {
            return false;
        }

        @Override
        public void close() {}
    }
}
