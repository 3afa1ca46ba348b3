package wayside.flink;

import java.io.IOException;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;

/**
 * The statement on a server whose subscription brings the job its events. It is one pattern over all types, so one
 * queue has them in the order in which the server's rules see them. A row has a column for each type; one is not null.
 */
final class Feed implements Serializable {
    private static final long serialVersionUID = 1;

    private final Server server;
    private final String module;
    private transient String deployed;

    Feed(Server server, String job) {
        this.server = server;
        this.module = Server.OWN_MODULES + job + ".feed";
    }

    /** Has it bring these types, each given with its subtypes. Returns those that the server does not have. */
    Set<String> update(JsonNode inputs) throws IOException {
        Set<String> known = new HashSet<>(), missing = new TreeSet<>();
        server.list("/types").forEach(type -> known.add(type.get("name").asText()));
        List<String> columns = new ArrayList<>(), filters = new ArrayList<>();
        inputs.fieldNames().forEachRemaining(type -> {
            if (!known.contains(type)) {
                missing.add(type);
                return;
            }
            String tag = "e" + columns.size();
            List<String> conditions = new ArrayList<>();
            inputs.get(type).forEach(subtype -> conditions.add("typeof(%s) != %s".formatted(tag, subtype)));
            columns.add("%s as `%s`".formatted(tag, type));
            filters.add("%s=`%s`(%s)".formatted(tag, type, String.join(", ", conditions)));
        });
        if (columns.isEmpty()) {
            throw new IOException("the server has none of the types that the rules read, " + missing
                    + "; declare them there, as with `wayside deploy`");
        }
        String epl = "@name('%s') select %s\nfrom pattern [every (%s)];\n"
                .formatted(module, String.join(", ", columns), String.join(" or ", filters));
        if (!epl.equals(deployed)) {
            server.deploy(module, epl);
            deployed = epl;
        }
        return missing;
    }

    /** Returns the id of its subscription, which is made unless an earlier job of this name has left it. */
    String subscribe() throws IOException {
        for (JsonNode subscription : server.list("/subscriptions")) {
            if (subscription.path("name").asText().equals(module)) {
                return subscription.get("id").asText();
            }
        }
        JsonNode made = server.post("/subscriptions", Json.object().put("statement", module).put("name", module));
        return made.get("id").asText();
    }
}
