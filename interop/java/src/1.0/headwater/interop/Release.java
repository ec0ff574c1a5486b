package headwater.interop;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.paimon.Snapshot;
import org.apache.paimon.append.UnawareAppendTableCompactionCoordinator;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.deletionvectors.BitmapDeletionVector;
import org.apache.paimon.deletionvectors.DeletionVector;
import org.apache.paimon.deletionvectors.append.AppendDeletionFileMaintainer;
import org.apache.paimon.index.HashBucketAssigner;
import org.apache.paimon.index.IndexFileMeta;
import org.apache.paimon.io.CompactIncrement;
import org.apache.paimon.io.DataIncrement;
import org.apache.paimon.io.IndexIncrement;
import org.apache.paimon.manifest.FileKind;
import org.apache.paimon.manifest.IndexManifestEntry;
import org.apache.paimon.operation.AppendOnlyFileStoreWrite;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeJsonParser;

/** The calls that differ between releases, as they are in 1.0. */
final class Release {
    private Release() {}

    static DataType parseType(JsonNode type) {
        // It wants an id for each field, and the schema's builder then gives them others.
        AtomicInteger ids = new AtomicInteger();
        for (JsonNode row : type.findParents("fields")) {
            number(row, ids);
        }
        return DataTypeJsonParser.parseDataType(type);
    }

    private static void number(JsonNode row, AtomicInteger ids) {
        for (JsonNode field : row.get("fields")) {
            ((ObjectNode) field).put("id", ids.incrementAndGet());
            field.findParents("fields").forEach(inner -> number(inner, ids));
        }
    }

    static HashBucketAssigner soleAssigner(FileStoreTable table, String user) {
        return new HashBucketAssigner(
                table.snapshotManager(),
                user,
                table.store().newIndexFileHandler(),
                1,
                1,
                0,
                table.coreOptions().dynamicBucketTargetRowNum());
    }

    static List<CommitMessage> compactUnbucketed(FileStoreTable table) throws Exception {
        var write = (AppendOnlyFileStoreWrite) table.store().newWrite(UUID.randomUUID().toString());
        try {
            List<CommitMessage> rewritten = new ArrayList<>();
            for (var task : new UnawareAppendTableCompactionCoordinator(table, false).run()) {
                rewritten.add(task.doCompact(table, write));
            }
            return rewritten;
        } finally {
            write.close();
        }
    }

    static DeletionVector emptyVector(FileStoreTable table) {
        return new BitmapDeletionVector();
    }

    /** Writes the vectors of one partition of an unbucketed table, by file name. */
    static CommitMessage persist(
            FileStoreTable table, BinaryRow partition, Map<String, DeletionVector> found) {
        Snapshot latest = table.snapshotManager().latestSnapshot();
        var vectors =
                AppendDeletionFileMaintainer.forUnawareAppend(
                        table.store().newIndexFileHandler(), latest.id(), partition);
        found.forEach(vectors::notifyNewDeletionVector);
        List<IndexFileMeta> added = new ArrayList<>();
        List<IndexFileMeta> removed = new ArrayList<>();
        for (IndexManifestEntry entry : vectors.persist()) {
            (entry.kind() == FileKind.ADD ? added : removed).add(entry.indexFile());
        }
        return new CommitMessageImpl(
                partition,
                vectors.getBucket(),
                DataIncrement.emptyIncrement(),
                CompactIncrement.emptyIncrement(),
                new IndexIncrement(added, removed));
    }
}
