package headwater.interop;

import org.apache.paimon.data.GenericRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.types.RowKind;

/** Writes rows. */
final class Writes {
    private Writes() {}

    /** Makes each of {@code commits}, a list of [kind, row] pairs, through one writer. */
    static Void write(Request request) throws Exception {
        FileStoreTable table = request.table();
        try (Writer writer = new Writer(table)) {
            for (JsonNode changes : request.get("commits")) {
                for (JsonNode change : changes) {
                    GenericRow row = Values.parseRow(change.get(1), table.rowType());
                    row.setRowKind(RowKind.fromShortString(change.get(0).asText()));
                    writer.write(row);
                }
                writer.commit();
                Thread.sleep(request.get("pause_ms").asLong());
            }
        }
        return null;
    }

    static Void overwrite(Request request) throws Exception {
        FileStoreTable table = request.table();
        BatchWriteBuilder builder = table.newBatchWriteBuilder().withOverwrite();
        try (IOManager spill = IOManager.create(System.getProperty("java.io.tmpdir"));
                BatchTableWrite write = builder.newWrite();
                BatchTableCommit commit = builder.newCommit()) {
            write.withIOManager(spill);
            for (JsonNode row : request.get("rows")) {
                write.write(Values.parseRow(row, table.rowType()));
            }
            commit.commit(write.prepareCommit());
        }
        return null;
    }
}
