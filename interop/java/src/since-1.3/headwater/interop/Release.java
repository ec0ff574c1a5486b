package headwater.interop;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.paimon.Snapshot;
import org.apache.paimon.append.AppendCompactCoordinator;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.deletionvectors.Bitmap64DeletionVector;
import org.apache.paimon.deletionvectors.BitmapDeletionVector;
import org.apache.paimon.deletionvectors.DeletionVector;
import org.apache.paimon.deletionvectors.append.BaseAppendDeleteFileMaintainer;
import org.apache.paimon.index.HashBucketAssigner;
import org.apache.paimon.index.IndexFileMeta;
import org.apache.paimon.io.CompactIncrement;
import org.apache.paimon.io.DataIncrement;
import org.apache.paimon.manifest.FileKind;
import org.apache.paimon.manifest.IndexManifestEntry;
import org.apache.paimon.operation.BaseAppendFileStoreWrite;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeJsonParser;

/** The calls that differ between releases, as they are from 1.3 on. */
final class Release {
    private Release() {}

    static DataType parseType(JsonNode type) {
        return DataTypeJsonParser.parseDataType(type, new AtomicInteger(-1));
    }

    static HashBucketAssigner soleAssigner(FileStoreTable table, String user) {
        return new HashBucketAssigner(
                table.snapshotManager(),
                user,
                table.store().newIndexFileHandler(),
                1,
                1,
                0,
                table.coreOptions().dynamicBucketTargetRowNum(),
                table.coreOptions().dynamicBucketMaxBuckets());
    }

    static List<CommitMessage> compactUnbucketed(FileStoreTable table) throws Exception {
        var write = (BaseAppendFileStoreWrite) table.store().newWrite(UUID.randomUUID().toString());
        try {
            List<CommitMessage> rewritten = new ArrayList<>();
            for (var task : new AppendCompactCoordinator(table, false).run()) {
                rewritten.add(task.doCompact(table, write));
            }
            return rewritten;
        } finally {
            write.close();
        }
    }

    static DeletionVector emptyVector(FileStoreTable table) {
        return table.coreOptions().deletionVectorBitmap64()
                ? new Bitmap64DeletionVector()
                : new BitmapDeletionVector();
    }

    /** Writes the vectors of one partition of an unbucketed table, by file name. */
    static CommitMessage persist(
            FileStoreTable table, BinaryRow partition, Map<String, DeletionVector> found) {
        Snapshot latest = table.snapshotManager().latestSnapshot();
        var vectors =
                BaseAppendDeleteFileMaintainer.forUnawareAppend(
                        table.store().newIndexFileHandler(), latest, partition);
        found.forEach(vectors::notifyNewDeletionVector);
        List<IndexFileMeta> added = new ArrayList<>();
        List<IndexFileMeta> removed = new ArrayList<>();
        for (IndexManifestEntry entry : vectors.persist()) {
            (entry.kind() == FileKind.ADD ? added : removed).add(entry.indexFile());
        }
        return new CommitMessageImpl(
                partition,
                vectors.getBucket(),
                null,
                new DataIncrement(List.of(), List.of(), List.of(), added, removed),
                CompactIncrement.emptyIncrement());
    }
}
