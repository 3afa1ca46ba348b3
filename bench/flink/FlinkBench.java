import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.Map;
import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import wayside.flink.Epl;
import wayside.flink.JsonLines;

/**
 * Runs jobs one after another, and prints for each a line with its id, its time and that of the TaskManagers' CPUs.
 * The arguments are the events, the TaskManagers' process ids with commas between, and then for each job a .epl or
 * .sql file and the folder for its rows.
 */
public final class FlinkBench {
    private static final Map<String, String> SETTINGS =
            Map.of("execution.checkpointing.interval", "5s", "pipeline.object-reuse", "true");
    private static final byte[] TIME_KEY = "\"ts\":".getBytes(StandardCharsets.UTF_8);

    private FlinkBench() {}

    public static void main(String[] arguments) throws Exception {
        for (int at = 2; at < arguments.length; at += 2) {
            var env = StreamExecutionEnvironment.getExecutionEnvironment(Configuration.fromMap(SETTINGS));
            String text = Files.readString(java.nio.file.Path.of(arguments[at])), rows = arguments[at + 1];
            long before = cpuMs(arguments[1]);
            JobClient job = arguments[at].endsWith(".sql")
                    ? sql(env, text, arguments[0], rows)
                    : wayside(env, text, arguments[0], rows);
            JobExecutionResult result = job.getJobExecutionResult().get();
            System.out.printf("timed %s %d %d%n", job.getJobID(), result.getNetRuntime(), cpuMs(arguments[1]) - before);
        }
    }

    private static long cpuMs(String pids) {
        return Arrays.stream(pids.split(","))
                .map(pid -> ProcessHandle.of(Long.parseLong(pid)).orElseThrow())
                .mapToLong(process -> process.info().totalCpuDuration().orElseThrow().toMillis())
                .sum();
    }

    private static long time(byte[] event) {
        int at = 0;
        for (int matched = 0; matched < TIME_KEY.length; at++) {
            matched = event[at] == TIME_KEY[matched] ? matched + 1 : event[at] == '"' ? 1 : 0;
        }
        long timeMs = 0;
        for (; event[at] >= '0' && event[at] <= '9'; at++) {
            timeMs = 10 * timeMs + event[at] - '0';
        }
        return timeMs;
    }

    private static JobClient wayside(StreamExecutionEnvironment env, String epl, String events, String rows)
            throws Exception {
        var source = FileSource.forRecordStreamFormat(JsonLines.format(), new Path(events)).build();
        var watermarks = WatermarkStrategy.<byte[]>forMonotonousTimestamps()
                .withTimestampAssigner((event, none) -> time(event));
        // The file is one split, so a second subtask would have nothing to read.
        var lines = env.fromSource(source, watermarks, "events").setParallelism(1);
        Epl.of(epl).applyToBytes(lines).sinkTo(JsonLines.sink(new Path(rows))).setParallelism(1);
        return env.executeAsync("wayside");
    }

    /** The text has the columns of the rows, a semicolon, and the query. */
    private static JobClient sql(StreamExecutionEnvironment env, String text, String events, String rows) {
        String files = "WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '%s')";
        String[] parts = text.split(";");
        StreamTableEnvironment tables = StreamTableEnvironment.create(env);
        tables.executeSql("""
                CREATE TABLE Gps (
                    ts BIGINT, bus STRING, route STRING, lat DOUBLE, lon DOUBLE, speed DOUBLE, `load` INT,
                    rt AS TO_TIMESTAMP_LTZ(ts, 3), WATERMARK FOR rt AS rt - INTERVAL '0.001' SECOND
                )""" + files.formatted(events));
        tables.executeSql("CREATE TABLE Results " + parts[0] + files.formatted(rows));
        return tables.executeSql("INSERT INTO Results " + parts[1]).getJobClient().orElseThrow();
    }
}
