package headwater.interop;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.paimon.Snapshot;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.deletionvectors.Bitmap64DeletionVector;
import org.apache.paimon.deletionvectors.BitmapDeletionVector;
import org.apache.paimon.deletionvectors.DeletionVector;
import org.apache.paimon.deletionvectors.append.BaseAppendDeleteFileMaintainer;
import org.apache.paimon.index.IndexFileMeta;
import org.apache.paimon.io.CompactIncrement;
import org.apache.paimon.io.DataIncrement;
import org.apache.paimon.manifest.FileKind;
import org.apache.paimon.manifest.IndexManifestEntry;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.reader.FileRecordIterator;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.table.source.DataSplit;

/** Deletes from an unbucketed append table by deletion vector, which Paimon leaves to engines. */
final class AppendDeletes {
    private AppendDeletes() {}

    static Void markDeleted(Request request) throws Exception {
        FileStoreTable table = request.table();
        Predicate doomed = Predicates.parse(request.get("where"), table.rowType());
        Snapshot snapshot = table.latestSnapshot().orElseThrow();
        Map<BinaryRow, BaseAppendDeleteFileMaintainer> partitions = new HashMap<>();
        for (DataSplit split : table.newSnapshotReader().read().dataSplits()) {
            BaseAppendDeleteFileMaintainer vectors =
                    partitions.computeIfAbsent(
                            split.partition(),
                            partition ->
                                    BaseAppendDeleteFileMaintainer.forUnawareAppend(
                                            table.store().newIndexFileHandler(),
                                            snapshot,
                                            partition));
            findRows(table, split, doomed).forEach(vectors::notifyNewDeletionVector);
        }
        try (BatchTableCommit commit = table.newBatchWriteBuilder().newCommit()) {
            commit.commit(partitions.values().stream().map(AppendDeletes::persist).toList());
        }
        return null;
    }

    /** The positions of the matching rows, by file name. */
    private static Map<String, DeletionVector> findRows(
            FileStoreTable table, DataSplit split, Predicate predicate) throws IOException {
        Supplier<DeletionVector> empty =
                table.coreOptions().deletionVectorBitmap64()
                        ? Bitmap64DeletionVector::new
                        : BitmapDeletionVector::new;
        Map<String, DeletionVector> found = new HashMap<>();
        try (RecordReader<InternalRow> reader = table.newRead().createReader(split)) {
            FileRecordIterator<InternalRow> batch;
            while ((batch = (FileRecordIterator<InternalRow>) reader.readBatch()) != null) {
                for (InternalRow row = batch.next(); row != null; row = batch.next()) {
                    if (predicate.test(row)) {
                        found.computeIfAbsent(batch.filePath().getName(), name -> empty.get())
                                .delete(batch.returnedPosition());
                    }
                }
                batch.releaseBatch();
            }
        }
        return found;
    }

    private static CommitMessage persist(BaseAppendDeleteFileMaintainer vectors) {
        List<IndexFileMeta> added = new ArrayList<>();
        List<IndexFileMeta> removed = new ArrayList<>();
        for (IndexManifestEntry entry : vectors.persist()) {
            (entry.kind() == FileKind.ADD ? added : removed).add(entry.indexFile());
        }
        return new CommitMessageImpl(
                vectors.getPartition(),
                vectors.getBucket(),
                null,
                new DataIncrement(List.of(), List.of(), List.of(), added, removed),
                CompactIncrement.emptyIncrement());
    }
}
