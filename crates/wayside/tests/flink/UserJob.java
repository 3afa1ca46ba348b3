import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import wayside.flink.Epl;
import wayside.flink.JsonLines;

/** A job as a user of Flink would write it. It takes a file of rules and one of events, and prints the rows. */
public final class UserJob {
    private UserJob() {}

    private static long time(String event) {
        return Long.parseLong(event.replaceFirst(".*\"ts\":(\\d+).*", "$1"));
    }

    public static void main(String[] arguments) throws Exception {
        // Within each five seconds, the events come newest first.
        List<String> lines = new ArrayList<>(Files.readAllLines(Path.of(arguments[1])));
        lines.sort(Comparator.comparing((String event) -> time(event) / 5000).thenComparing(event -> -time(event)));

        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        env.getConfig().setAutoWatermarkInterval(5);
        WatermarkStrategy<String> watermarks = WatermarkStrategy.<String>forBoundedOutOfOrderness(Duration.ofSeconds(5))
                .withTimestampAssigner((event, none) -> time(event));
        DataStream<String> events = env.fromData(lines)
                .map(event -> event.replace("\"@type\":\"Gps\",", "")).setParallelism(1)
                .assignTimestampsAndWatermarks(watermarks);
        try {
            Epl.of("select * from Nothing").applyTo(events);
        } catch (IllegalArgumentException e) {
            System.out.println("refused: " + e.getMessage());
        }
        String rules = Files.readString(Path.of(arguments[0]));
        List<String> rows = Epl.of(rules).eventType("Gps").applyTo(events).executeAndCollect(100_000);
        if (!rows.equals(fromFile(rules, lines))) {
            throw new IllegalStateException("a file's bytes give other rows than strings do");
        }
        rows.forEach(System.out::println);
    }

    /** Padded, the events fill many pages, which overlap in time. The only watermark is that of the end. */
    private static List<String> fromFile(String rules, List<String> lines) throws Exception {
        StringBuilder text = new StringBuilder();
        for (int at = 0; at < lines.size(); at++) {
            text.append(List.of("\n", "\r\n", "\n\r\n").get(at % 3));
            text.append(" ".repeat(at == 100 ? 300_000 : at % 2000)).append(lines.get(at));
        }
        var file = new org.apache.flink.core.fs.Path(Files.writeString(Path.of("padded.jsonl"), text).toUri());
        var source = FileSource.forRecordStreamFormat(JsonLines.format(), file);
        WatermarkStrategy<byte[]> times = WatermarkStrategy.<byte[]>noWatermarks()
                .withTimestampAssigner((event, none) -> time(new String(event, StandardCharsets.UTF_8).strip()));
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        return Epl.of(rules).applyToBytes(env.fromSource(source.build(), times, "file")).executeAndCollect(100_000);
    }
}
