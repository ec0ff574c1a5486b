package headwater.interop;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.deletionvectors.DeletionVector;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.reader.FileRecordIterator;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.source.DataSplit;

/** Deletes from an unbucketed append table by deletion vector, which Paimon leaves to engines. */
final class AppendDeletes {
    private AppendDeletes() {}

    static Void markDeleted(Request request) throws Exception {
        FileStoreTable table = request.table();
        Predicate doomed = Predicates.parse(request.get("where"), table.rowType());
        Map<BinaryRow, Map<String, DeletionVector>> partitions = new HashMap<>();
        for (DataSplit split : table.newSnapshotReader().read().dataSplits()) {
            partitions
                    .computeIfAbsent(split.partition(), partition -> new HashMap<>())
                    .putAll(findRows(table, split, doomed));
        }
        List<CommitMessage> messages = new ArrayList<>();
        partitions.forEach((where, found) -> messages.add(Release.persist(table, where, found)));
        try (BatchTableCommit commit = table.newBatchWriteBuilder().newCommit()) {
            commit.commit(messages);
        }
        return null;
    }

    /** The positions of the matching rows, by file name. */
    private static Map<String, DeletionVector> findRows(
            FileStoreTable table, DataSplit split, Predicate predicate) throws IOException {
        Map<String, DeletionVector> found = new HashMap<>();
        try (RecordReader<InternalRow> reader = table.newRead().createReader(split)) {
            FileRecordIterator<InternalRow> batch;
            while ((batch = (FileRecordIterator<InternalRow>) reader.readBatch()) != null) {
                for (InternalRow row = batch.next(); row != null; row = batch.next()) {
                    if (predicate.test(row)) {
                        String file = batch.filePath().getName();
                        found.computeIfAbsent(file, name -> Release.emptyVector(table))
                                .delete(batch.returnedPosition());
                    }
                }
                batch.releaseBatch();
            }
        }
        return found;
    }
}
