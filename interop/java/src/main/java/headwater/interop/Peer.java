package headwater.interop;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Map;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/**
 * Answers one JSON request per line of standard input with one line of standard output: either
 * {@code {"result": ...}} or {@code {"error": "stack trace"}}. It ends with its input.
 */
public final class Peer {
    private static final ObjectMapper JSON = new ObjectMapper();

    private Peer() {}

    public static void main(String[] arguments) throws IOException {
        PrintStream answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        // Whatever a library prints must not be taken for an answer.
        System.setOut(System.err);
        BufferedReader requests =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            answers.println(JSON.writeValueAsString(answer(line)));
        }
        // Paimon's thread pools would keep the process alive.
        System.exit(0);
    }

    private static Map<String, Object> answer(String line) {
        try (Request request = new Request(JSON.readTree(line))) {
            return Collections.singletonMap("result", perform(request));
        } catch (Exception | AssertionError failure) {
            StringWriter trace = new StringWriter();
            failure.printStackTrace(new PrintWriter(trace));
            return Map.of("error", trace.toString());
        }
    }

    private static Object perform(Request request) throws Exception {
        String operation = request.text("operation");
        return switch (operation) {
            case "create" -> Schemas.create(request);
            case "alter" -> Schemas.alter(request);
            case "describe" -> Schemas.describe(request.table());
            case "comments" -> Schemas.comments(request.table());
            case "list" -> Schemas.list(request.catalog());
            case "core_options" -> Schemas.coreOptions();
            case "write" -> Writes.write(request);
            case "overwrite" -> Writes.overwrite(request);
            case "mark_deleted" -> AppendDeletes.markDeleted(request);
            case "compact" -> Compaction.compact(request.table());
            case "read" -> Reads.read(request);
            case "export" -> Reads.export(request);
            case "plan" -> Reads.plannedRows(request);
            case "stream" -> Reads.stream(request);
            case "snapshots" -> Metadata.snapshots(request.table());
            case "files" -> Metadata.dataFiles(request.table());
            case "indexes" -> Metadata.indexFiles(request.table());
            case "create_tag" -> History.createTag(request);
            case "create_branch" -> History.createBranch(request);
            case "fast_forward" -> History.fastForward(request);
            case "rollback" -> History.rollback(request);
            case "expire" -> History.expire(request.table());
            case "remove_orphans" -> History.removeOrphans(request.table());
            default -> throw new IllegalArgumentException("unknown operation " + operation);
        };
    }
}
