import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import wayside.flink.Epl;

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
        DataStream<String> rows = Epl.of(Files.readString(Path.of(arguments[0]))).eventType("Gps").applyTo(events);
        rows.executeAndCollect(100_000).forEach(System.out::println);
    }
}
