package wayside.flink;

import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.watermarkstatus.WatermarkStatus;
import org.apache.flink.util.function.SerializableFunction;

/** Gathers a user's records into pages. It has no state, since nothing overtakes a page. */
final class Pager<T> extends AbstractStreamOperator<byte[]> implements OneInputStreamOperator<T, byte[]> {
    private static final long serialVersionUID = 1;
    private static final int PAGE_BYTES = 128 << 10;

    private final SerializableFunction<T, byte[]> toJson;
    private transient Page page;

    Pager(SerializableFunction<T, byte[]> toJson) {
        this.toJson = toJson;
    }

    @Override
    public void open() {
        page = new Page();
    }

    @Override
    public void processElement(StreamRecord<T> event) {
        if (event.getTimestamp() == Long.MIN_VALUE) {
            throw new IllegalArgumentException(
                    "an event has no timestamp; give the stream a WatermarkStrategy with a timestamp assigner");
        }
        page.add(event.getTimestamp(), toJson.apply(event.getValue()));
        if (page.size() >= PAGE_BYTES) {
            flush();
        }
    }

    private void flush() {
        if (page.size() > 0) {
            output.collect(new StreamRecord<>(page.take()));
        }
    }

    @Override
    public void processWatermark(Watermark watermark) throws Exception {
        flush();
        super.processWatermark(watermark);
    }

    @Override
    public void processWatermarkStatus(WatermarkStatus status) throws Exception {
        flush();
        super.processWatermarkStatus(status);
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) {
        flush();
    }

    @Override
    public void finish() {
        flush();
    }
}
