package wayside.flink;

import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Locale;
import org.apache.flink.core.fs.FileStatus;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;

/**
 * Where the rules are.
 *
 * @param fixed the modules that never change, as JSON
 * @param folder null, or a folder of further modules
 * @param server null, or a server with further modules
 */
record Repository(String fixed, String folder, Server server) implements Serializable {
    private static final String EXTENSION = ".epl";

    boolean isLive() {
        return folder != null || server != null;
    }

    ArrayNode read() throws IOException {
        ArrayNode modules = (ArrayNode) Json.read(Json.bytes(fixed));
        if (folder != null) {
            readFolder(modules);
        }
        if (server != null) {
            for (JsonNode module : server.get("/repository").get("modules")) {
                if (!module.get("name").asText().startsWith(Server.OWN_MODULES)) {
                    modules.add(module);
                }
            }
        }
        return modules;
    }

    private void readFolder(ArrayNode modules) throws IOException {
        Path path = new Path(folder);
        FileStatus[] files = path.getFileSystem().listStatus(path);
        if (files == null) {
            throw new IOException("cannot read the rules folder " + folder + "; every node of the cluster must see it");
        }
        Arrays.sort(files, Comparator.comparing(file -> file.getPath().getName()));
        for (FileStatus file : files) {
            String name = file.getPath().getName();
            if (name.toLowerCase(Locale.ROOT).endsWith(EXTENSION) && !name.startsWith(".") && !file.isDir()) {
                try (InputStream text = path.getFileSystem().open(file.getPath())) {
                    String epl = Json.text(text.readAllBytes()).replaceFirst("^\uFEFF", "");
                    String module = name.substring(0, name.length() - EXTENSION.length());
                    modules.addObject().put("name", module).put("epl", epl);
                }
            }
        }
    }
}
