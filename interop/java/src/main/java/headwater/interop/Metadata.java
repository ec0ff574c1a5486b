package headwater.interop;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.paimon.Snapshot;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.index.IndexFileMeta;
import org.apache.paimon.io.DataFileMeta;
import org.apache.paimon.manifest.ManifestEntry;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.utils.FileStorePathFactory;

/** Reports a table's snapshots and live files as Java decodes them. */
final class Metadata {
    private Metadata() {}

    static List<Map<String, Object>> snapshots(FileStoreTable table) throws IOException {
        List<Map<String, Object>> snapshots = new ArrayList<>();
        table.snapshotManager().snapshots().forEachRemaining(s -> snapshots.add(describe(s)));
        return snapshots;
    }

    static List<Map<String, Object>> dataFiles(FileStoreTable table) {
        return table.store().newScan().plan().files().stream()
                .map(entry -> describe(table, entry))
                .toList();
    }

    static List<Map<String, Object>> indexFiles(FileStoreTable table) {
        return table.store().newIndexFileHandler().scanEntries().stream()
                .map(entry -> describe(entry.indexFile()))
                .toList();
    }

    private static Map<String, Object> describe(Snapshot snapshot) {
        return Map.of(
                "id", snapshot.id(),
                "kind", snapshot.commitKind().name(),
                "total_rows", snapshot.totalRecordCount());
    }

    private static Map<String, Object> describe(FileStoreTable table, ManifestEntry entry) {
        DataFileMeta file = entry.file();
        FileStorePathFactory paths = table.store().pathFactory();
        return Map.of(
                "name", file.fileName(),
                "folder", paths.relativeBucketPath(entry.partition(), entry.bucket()).toString(),
                "partition", hex(entry.partition()),
                "bucket", entry.bucket(),
                "level", file.level(),
                "rows", file.rowCount(),
                "min_key", hex(file.minKey()),
                "max_key", hex(file.maxKey()));
    }

    private static Map<String, Object> describe(IndexFileMeta file) {
        return Map.of("name", file.fileName(), "type", file.indexType(), "rows", file.rowCount());
    }

    private static String hex(BinaryRow row) {
        return HexFormat.of().formatHex(row.toBytes());
    }
}
