package headwater.interop;

import java.io.IOException;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.table.source.Split;
import org.apache.paimon.table.source.StreamTableScan;
import org.apache.paimon.table.source.TableScan;
import org.apache.paimon.types.RowType;

/** Batch and streaming reads. The version to read comes from the request's option overrides. */
final class Reads {
    private Reads() {}

    static List<List<Object>> read(Request request) throws Exception {
        ReadBuilder builder = filtered(request);
        List<List<Object>> rows = new ArrayList<>();
        forEachRow(
                builder,
                builder.newScan().plan(),
                row -> rows.add(Values.renderRow(row, builder.readType())));
        return rows;
    }

    /** Writes the rows to the file at {@code path}, one JSON object per line. */
    static Void export(Request request) throws Exception {
        ReadBuilder builder = filtered(request);
        RowType type = builder.readType();
        List<String> names = type.getFieldNames();
        ObjectMapper json = new ObjectMapper();
        try (PrintWriter file = new PrintWriter(request.text("path"), StandardCharsets.UTF_8)) {
            forEachRow(
                    builder,
                    builder.newScan().plan(),
                    row -> {
                        List<Object> values = Values.renderRow(row, type);
                        ObjectNode object = json.createObjectNode();
                        for (int i = 0; i < names.size(); i++) {
                            object.putPOJO(names.get(i), values.get(i));
                        }
                        file.println(object);
                    });
            if (file.checkError()) {
                throw new IOException("cannot write " + request.text("path"));
            }
        }
        return null;
    }

    /** How many physical rows are left to read once statistics and indexes have been used. */
    static long plannedRows(Request request) throws Exception {
        return filtered(request).newScan().plan().splits().stream()
                .mapToLong(Split::rowCount)
                .sum();
    }

    /** The [kind, row] pairs that a streaming job sees until it has caught up. */
    static List<List<Object>> stream(Request request) throws Exception {
        FileStoreTable table = request.table();
        long latest = table.snapshotManager().latestSnapshotId();
        ReadBuilder builder = table.newReadBuilder();
        StreamTableScan scan = builder.newStreamScan();
        List<List<Object>> changes = new ArrayList<>();
        do {
            forEachRow(
                    builder,
                    scan.plan(),
                    row ->
                            changes.add(
                                    List.of(
                                            row.getRowKind().shortString(),
                                            Values.renderRow(row, builder.readType()))));
        } while (scan.checkpoint() <= latest);
        scan.notifyCheckpointComplete(scan.checkpoint());
        return changes;
    }

    private static ReadBuilder filtered(Request request) throws Exception {
        FileStoreTable table = request.table();
        ReadBuilder builder = table.newReadBuilder();
        JsonNode where = request.get("where");
        return where.isObject()
                ? builder.withFilter(Predicates.parse(where, table.rowType()))
                : builder;
    }

    private static void forEachRow(
            ReadBuilder builder, TableScan.Plan plan, Consumer<InternalRow> action)
            throws IOException {
        builder.newRead().executeFilter().createReader(plan).forEachRemaining(action);
    }
}
