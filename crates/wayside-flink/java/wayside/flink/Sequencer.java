package wayside.flink;

import java.io.IOException;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StatePartitionStreamProvider;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.watermarkstatus.WatermarkStatus;
import org.apache.flink.util.concurrent.ExecutorThreadFactory;

/** Hosts sequencer.rs, and follows the repository for it. The watermarks that it gives are numbers of epochs. */
final class Sequencer extends NativeOperator implements OneInputStreamOperator<byte[], String> {
    static final String ROLE = "\"sequencer\"";

    private static final long serialVersionUID = 1;
    private static final long LOOK_EVERY_MS = 500;
    /** With one page more, an epoch stays below half a megabyte, from which G1 may give an array its own region. */
    private static final int STEP_BYTES = 320 << 10;

    private final Repository repository;
    /** Null unless the events come from a server. */
    private final Feed feed;
    /** Whether it hosts the job's only router too. */
    private final boolean routes;
    /** The rules that the job was submitted with; null once they have been offered. */
    private byte[] submitted;

    private transient Backlog backlog;
    private transient Native router;
    /** It asks the repository and the server, so that neither can hold up events. */
    private transient ScheduledExecutorService watcher;
    private transient AtomicReference<String> changed;
    private transient String lastRead;
    private transient String lastOffered;
    private transient String lastFailure;
    private transient volatile JsonNode plan;
    private transient volatile String refusal;
    private transient boolean hasEnded;

    Sequencer(String job, byte[] submitted, Repository repository, Feed feed, boolean routes) {
        super(job);
        this.submitted = submitted;
        this.repository = repository;
        this.feed = feed;
        this.routes = routes;
    }

    @Override
    public void initializeState(StateInitializationContext context) throws IOException {
        start(ROLE);
        backlog = new Backlog();
        router = routes ? new Native(ROUTER, job) : null;
        for (StatePartitionStreamProvider state : context.getRawOperatorStateInputs()) {
            call(Native.RESTORE, 0, readState(state.getStream()));
        }
    }

    @Override
    public void snapshotState(StateSnapshotContext context) throws Exception {
        handOver(Long.MAX_VALUE);
        context.getRawOperatorStateOutput().startNewPartition();
        writeState(context.getRawOperatorStateOutput(), save().get(0));
    }

    @Override
    public void open() {
        changed = new AtomicReference<>();
        refusal = "";
        getMetricGroup().gauge("refusal", () -> refusal);
        watcher = Executors.newSingleThreadScheduledExecutor(new ExecutorThreadFactory("wayside-watcher"));
        watcher.scheduleWithFixedDelay(this::watch, 0, LOOK_EVERY_MS, TimeUnit.MILLISECONDS);
        getProcessingTimeService().scheduleWithFixedDelay(now -> takeChange(), 0, LOOK_EVERY_MS / 5);
    }

    /** A change counts once it has been read twice, so that no file is taken half-written. */
    private void watch() {
        try {
            if (repository.isLive()) {
                String read = Json.object().set("modules", repository.read()).toString();
                if (read.equals(lastRead)) {
                    changed.set(read);
                }
                lastRead = read;
            }
            if (feed != null && plan != null) {
                feed.update(plan.get("inputs"));
            }
            lastFailure = null;
        } catch (IOException | RuntimeException e) {
            if (!e.toString().equals(lastFailure) && !watcher.isShutdown()) {
                NEWS.warn("the job keeps its rules and types, and will look again: {}", e.toString());
            }
            lastFailure = e.toString();
        }
    }

    private void takeChange() throws IOException {
        begin();
        String offer = changed.getAndSet(null);
        if (offer != null && !offer.equals(lastOffered) && !hasEnded) {
            lastOffered = offer;
            refusal = "";
            call(Native.OFFER, 0, Json.bytes(offer));
        }
    }

    private void begin() throws IOException {
        if (submitted != null) {
            call(Native.OFFER, 0, submitted);
            submitted = null;
        }
    }

    @Override
    public void processElement(StreamRecord<byte[]> page) {
        backlog.add(page.getValue());
    }

    /** Gives the sequencer pages until it has this many bytes, or all. */
    private void handOver(long bytes) throws IOException {
        for (long given = 0; given < bytes && !backlog.isEmpty(); ) {
            byte[] page = backlog.take();
            call(Native.TAKE, 0, page);
            given += page.length;
        }
    }

    @Override
    public void processWatermark(Watermark watermark) throws IOException {
        begin();
        do {
            handOver(STEP_BYTES);
            while (call(Native.ADVANCE, backlog.limit(watermark.getTimestamp()), Native.NOTHING)) {
                // Each call gives one epoch.
            }
        } while (!backlog.isEmpty());
        if (watermark.equals(Watermark.MAX_WATERMARK)) {
            hasEnded = true;
            output.emitWatermark(watermark);
        }
    }

    /** Rules change also while the events are idle, so epochs never are. */
    @Override
    public void processWatermarkStatus(WatermarkStatus status) {}

    @Override
    void frame(int kind, long number, byte[] bytes) throws IOException {
        switch (kind) {
            case Native.PLAN -> plan = Json.read(bytes);
            case Native.CHANGED -> {
                count("ruleChanges");
                NEWS.info("{}", Json.text(bytes));
            }
            case Native.REFUSED -> {
                refusal = (refusal + "\n" + Json.text(bytes)).strip();
                NEWS.error("{}", Json.text(bytes));
            }
            case Native.EVENTS -> {
                if (routes) {
                    router.call(Native.TAKE, 0, bytes, super::frame);
                } else {
                    super.frame(kind, number, bytes);
                }
            }
            case Native.CONTROL -> {
                if (routes) {
                    router.call(Native.TAKE, 0, bytes, super::frame);
                    router.call(Native.ADVANCE, number, Native.NOTHING, super::frame);
                }
                super.frame(kind, number, bytes);
                output.emitWatermark(new Watermark(number));
            }
            default -> super.frame(kind, number, bytes);
        }
    }

    @Override
    public void close() throws Exception {
        if (watcher != null) {
            watcher.shutdownNow();
        }
        if (router != null) {
            router.close();
        }
        super.close();
    }
}
