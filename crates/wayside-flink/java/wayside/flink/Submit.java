package wayside.flink;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.time.Duration;
import java.util.Set;
import java.util.UUID;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ExecutionOptions;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.ExceptionUtils;
import org.apache.flink.util.FileUtils;

/** What {@code wayside flink submit} has Flink run. It is public only because Flink demands that, and is no API. */
public final class Submit {
    private Submit() {}

    /** The argument is the path of the JSON in which the command describes the job. */
    public static void main(String[] arguments) {
        try {
            submit(Json.read(Files.readAllBytes(new File(arguments[0]).toPath())));
        } catch (Exception e) {
            // Flink would print the stacks of all the causes.
            Throwable cause = e;
            while (cause.getCause() != null && !(cause instanceof IOException)) {
                cause = cause.getCause();
            }
            NativeOperator.NEWS.error("the job has failed", e);
            boolean isPlain = cause.getMessage() != null;
            System.err.println("error: " + (isPlain ? cause.getMessage() : ExceptionUtils.stringifyException(e)));
            System.exit(2);
        }
    }

    private static void submit(JsonNode spec) throws Exception {
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        Configuration defaults = new Configuration();
        defaults.set(CheckpointingOptions.CHECKPOINTING_INTERVAL, Duration.ofSeconds(1));
        defaults.set(CheckpointingOptions.MIN_PAUSE_BETWEEN_CHECKPOINTS, Duration.ofMillis(500));
        defaults.set(ExecutionOptions.BUFFER_TIMEOUT, Duration.ofMillis(10));
        env.getConfiguration().toMap().keySet().forEach(defaults::removeKey);
        env.configure(defaults);
        String checkpoints = env.getConfiguration().get(CheckpointingOptions.CHECKPOINTS_DIRECTORY);
        if (checkpoints == null) {
            throw new IOException("Flink has no folder for checkpoints; name one that all its nodes can reach, "
                    + "with -D execution.checkpointing.dir=URI");
        }

        String name = spec.get("name").asText();
        JsonNode rules = spec.get("rules"), input = spec.get("input"), output = spec.get("output");
        String folder = rules.path("folder").textValue();
        Repository repository = new Repository(spec.get("modules").toString(), folder, server(rules));
        Plan plan = new Plan(env, "wayside", repository, (ObjectNode) spec.get("job"), (ObjectNode) spec.get("offer"));
        plan.stages().forEach(System.out::println);

        Sink<String> sink = sink(output, name, plan);
        Feed feed = input.has("url") ? new Feed(server(input), name) : null;
        Path staged = new Path(checkpoints, "wayside-input-" + UUID.randomUUID());
        Log log;
        if (feed != null) {
            Set<String> missing = feed.update(plan.inputs());
            if (!missing.isEmpty()) {
                System.err.println("warning: the server does not have the types " + missing + " yet");
            }
            log = new ServerLog(server(input), feed.subscribe());
        } else {
            FileUtils.copy(Path.fromLocalFile(new File(input.get("file").asText())), staged, false);
            log = new FileLog(input.get("name").asText(), staged.toString());
        }
        var pages = env.fromSource(
                new LogSource(log), WatermarkStrategy.noWatermarks(), "wayside input", NativeOperator.BYTES);
        var rows = plan.apply(pages.uid("wayside-input").forceNonParallel(), feed);
        rows.sinkTo(sink).name("wayside output").uid("wayside-output").setParallelism(1);

        JobClient job = env.executeAsync(name);
        if (spec.get("wait").asBoolean()) {
            job.getJobExecutionResult().get();
            staged.getFileSystem().delete(staged, false);
        }
    }

    private static Server server(JsonNode place) {
        return place.has("url") ? new Server(place.get("url").asText(), place.get("token").asText()) : null;
    }

    private static Sink<String> sink(JsonNode output, String name, Plan plan) throws IOException {
        if (output.has("url")) {
            ServerSink sink = new ServerSink(server(output), name);
            // Now, so that one can subscribe before the first row.
            sink.declare(plan.results());
            return sink;
        }
        return JsonLines.sink(new Path(output.get("folder").asText()));
    }
}
