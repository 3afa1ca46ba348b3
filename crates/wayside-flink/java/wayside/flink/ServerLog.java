package wayside.flink;

import java.io.IOException;
import java.time.Instant;
import java.util.Arrays;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonToken;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.io.JsonStringEncoder;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;

/** The queue of a {@link Feed}. A position is the id of the last message that has been read. */
record ServerLog(Server server, String subscription) implements Log {
    @Override
    public String name() {
        return "subscription " + subscription;
    }

    @Override
    public boolean isBounded() {
        return false;
    }

    @Override
    public Part read(long position) throws IOException {
        // Asked first: if the queue then has nothing new, no event before this time is still to come.
        JsonNode clock = server.get("/clock").get("time");
        long clockMs = clock.isNull() ? Long.MIN_VALUE : Instant.parse(clock.asText()).toEpochMilli();
        String path = "/subscriptions/%s/messages?max=5000&wait=200ms&after=%d".formatted(subscription, position);
        byte[] answer = server.send("GET", path, Native.NOTHING);
        Page page = new Page();
        try (JsonParser parser = Json.MAPPER.createParser(answer)) {
            while (parser.nextToken() != JsonToken.START_ARRAY) {
                if (!parser.hasCurrentToken()) {
                    throw new IOException("the answer to " + path + " has no messages");
                }
            }
            while (parser.nextToken() == JsonToken.START_OBJECT) {
                byte[] event = Native.NOTHING;
                for (String field; (field = parser.nextFieldName()) != null; ) {
                    parser.nextToken();
                    switch (field) {
                        case "id" -> position = follow(position, parser.getLongValue());
                        case "time" -> clockMs = Instant.parse(parser.getText()).toEpochMilli();
                        case "row" -> event = event(parser, answer);
                        default -> parser.skipChildren();
                    }
                }
                page.add(clockMs, event);
            }
        }
        return new Part(page.take(), clockMs, position);
    }

    private long follow(long position, long id) throws IOException {
        if (position > 0 && id != position + 1) {
            throw new IOException("messages %d to %d of the %s are gone: ".formatted(position + 1, id - 1, name())
                    + "another job of this name has taken them; start from that one's last savepoint");
        }
        return id;
    }

    /** The one column that is not null, with its name as "@type". Its text is kept, so that no number changes. */
    private static byte[] event(JsonParser parser, byte[] answer) throws IOException {
        byte[] event = Native.NOTHING;
        for (String type; (type = parser.nextFieldName()) != null; ) {
            if (parser.nextToken() == JsonToken.START_OBJECT) {
                int start = (int) parser.currentTokenLocation().getByteOffset() + 1;
                int length = (int) parser.skipChildren().currentLocation().getByteOffset() - start;
                String name = new String(JsonStringEncoder.getInstance().quoteAsString(type));
                byte[] head = Json.bytes("{\"@type\":\"" + name + (length > 1 ? "\"," : "\""));
                event = Arrays.copyOf(head, head.length + length);
                System.arraycopy(answer, start, event, head.length, length);
            }
        }
        return event;
    }

    @Override
    public void release(long position) throws IOException {
        server.post("/subscriptions/" + subscription + "/ack", Json.object().put("through", position));
    }
}
