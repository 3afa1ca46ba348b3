package wayside.flink;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.ZoneId;
import java.time.ZoneOffset;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.datastream.DataStream;

/**
 * Applies EPL rules to a stream of JSON objects.
 *
 * <pre>{@code
 * DataStream<String> rows = Epl.of("""
 *         create schema Gps(bus string, speed double);
 *         @name('mean') select bus, avg(speed) as mean from Gps#time(5 min) group by bus;
 *         """).eventType("Gps").applyTo(events);
 * }</pre>
 */
public final class Epl {
    private final Repository repository;
    private final ObjectNode job = Json.object();
    private String uid = "wayside";

    private Epl(Repository repository) {
        this.repository = repository;
    }

    /** Rules that stay as they are while the job runs. */
    public static Epl of(String text) {
        return new Epl(new Repository("[" + Json.object().put("name", "rules").put("epl", text) + "]", null, null));
    }

    /** The {@code .epl} files of a folder on any of Flink's file systems. The job follows their changes. */
    public static Epl ofFolder(String path) {
        return new Epl(new Repository("[]", path, null));
    }

    /** The modules of a Wayside server. The job follows their changes. */
    public static Epl ofServer(String url, String token) {
        return new Epl(new Repository("[]", null, new Server(url, token)));
    }

    /** Sets the type of the events that have no {@code "@type"}. */
    public Epl eventType(String name) {
        job.put("event_type", name);
        return this;
    }

    /** Sets the zone of calendar functions, which is otherwise UTC, and of times that are written without an offset. */
    public Epl timeZone(ZoneId zone) {
        job.put("time_zone", zone.normalized().equals(ZoneOffset.UTC) ? "UTC" : zone.normalized().getId());
        return this;
    }

    /** Sets what the operators' names and uids start with, in place of {@code wayside}. Each use needs its own. */
    public Epl uid(String prefix) {
        uid = prefix;
        return this;
    }

    /**
     * Adds the operators to the job.
     *
     * @param events one JSON object in each record, with timestamps and watermarks
     * @return the rows as {@code wayside run} writes them, in order, each with its time as its timestamp
     * @throws IllegalArgumentException if the rules do not compile, or the job's settings do not suit
     * @throws UncheckedIOException if the folder, the server or the savepoint cannot be read
     */
    public DataStream<String> applyTo(DataStream<String> events) {
        return apply(events, new Pager<>(Json::bytes));
    }

    /** As {@link #applyTo}, for JSON in UTF-8. A source that has bytes need not make strings of them. */
    public DataStream<String> applyToBytes(DataStream<byte[]> events) {
        return apply(events, new Pager<>(json -> json));
    }

    private <T> DataStream<String> apply(DataStream<T> events, Pager<T> pager) {
        try {
            Plan plan = new Plan(events.getExecutionEnvironment(), uid, repository, job, Json.object());
            var pages = events.transform(uid + " pager", NativeOperator.BYTES, pager);
            pages.getTransformation().setParallelism(
                    events.getParallelism(), events.getTransformation().isParallelismConfigured());
            return plan.apply(pages.uid(uid + "-pager"), null);
        } catch (IOException e) {
            throw new UncheckedIOException(e.getMessage(), e);
        }
    }
}
