package wayside.flink;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.Serializable;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;

/** A client of a Wayside server. Every request that is made with it is safe to repeat. */
final class Server implements Serializable {
    /** What the names of the modules that jobs deploy start with. */
    static final String OWN_MODULES = "flink.";

    private static final long serialVersionUID = 1;
    /** With pauses that add up to 12 seconds. After that the job fails, and Flink starts it again. */
    private static final int TRIES = 8;

    private final String url;
    private final String token;
    private transient HttpClient client;

    /** An answer that will not change if the request is repeated. */
    static final class Refusal extends IOException {
        private static final long serialVersionUID = 1;

        final String code;

        Refusal(String message, String code) {
            super(message);
            this.code = code;
        }
    }

    Server(String url, String token) {
        this.url = url.replaceFirst("/*(/api/v1/*)?$", "");
        this.token = token.strip();
    }

    private synchronized HttpClient client() {
        if (client == null) {
            var builder = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1);
            client = builder.connectTimeout(Duration.ofSeconds(10)).build();
        }
        return client;
    }

    /** `headers` has names and values in turn. */
    byte[] send(String method, String path, byte[] body, String... headers) throws IOException {
        var request = HttpRequest.newBuilder(URI.create(url + "/api/v1" + path)).timeout(Duration.ofMinutes(1));
        request.method(method, HttpRequest.BodyPublishers.ofByteArray(body)).header("Authorization", "Bearer " + token);
        if (headers.length > 0) {
            request.headers(headers);
        }
        try {
            for (int tried = 1; ; tried++) {
                try {
                    return sendOnce(request.build());
                } catch (IOException e) {
                    if (e instanceof Refusal) {
                        throw e;
                    } else if (tried == TRIES) {
                        throw new IOException("cannot reach %s (%s); is the server running?".formatted(url, e));
                    }
                }
                Thread.sleep(50L << tried);
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new InterruptedIOException("a request to " + url + " was interrupted");
        }
    }

    private byte[] sendOnce(HttpRequest request) throws IOException, InterruptedException {
        HttpResponse<byte[]> answer = client().send(request, HttpResponse.BodyHandlers.ofByteArray());
        int status = answer.statusCode();
        if (status / 100 == 2) {
            return answer.body();
        }
        boolean isProblem = answer.headers().firstValue("content-type").orElse("").contains("problem+json");
        JsonNode problem = isProblem ? Json.read(answer.body()) : Json.object();
        String text = "%s %s answers %d: %s".formatted(
                request.method(), request.uri(), status, problem.path("detail").asText("is it a Wayside server?"));
        throw status == 429 || status >= 500 ? new IOException(text) : new Refusal(text, problem.path("code").asText());
    }

    JsonNode get(String path) throws IOException {
        return Json.read(send("GET", path, Native.NOTHING));
    }

    JsonNode post(String path, JsonNode body) throws IOException {
        return Json.read(send("POST", path, Json.bytes(body), "Content-Type", "application/json"));
    }

    /** The items of all pages. */
    List<JsonNode> list(String path) throws IOException {
        List<JsonNode> items = new ArrayList<>();
        for (String cursor = ""; ; ) {
            JsonNode page = get(path + "?limit=10000" + cursor);
            page.get("items").forEach(items::add);
            if (!page.hasNonNull("next")) {
                return items;
            }
            cursor = "&cursor=" + URLEncoder.encode(page.get("next").asText(), StandardCharsets.UTF_8);
        }
    }

    void deploy(String module, String epl) throws IOException {
        send("PUT", "/modules/" + module, Json.bytes(epl));
    }
}
