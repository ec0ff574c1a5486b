package headwater.interop;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.paimon.append.AppendCompactCoordinator;
import org.apache.paimon.append.AppendCompactTask;
import org.apache.paimon.operation.BaseAppendFileStoreWrite;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.CommitMessage;

/** Compacts a whole table. */
final class Compaction {
    private Compaction() {}

    static Void compact(FileStoreTable stored) throws Exception {
        FileStoreTable table = stored.copy(Map.of("write-only", "false"));
        if (table.bucketMode() == BucketMode.BUCKET_UNAWARE) {
            compactUnbucketed(table);
        } else {
            try (Writer writer = new Writer(table)) {
                writer.compactEveryBucket();
                writer.commit();
            }
        }
        return null;
    }

    private static void compactUnbucketed(FileStoreTable table) throws Exception {
        BaseAppendFileStoreWrite write =
                (BaseAppendFileStoreWrite) table.store().newWrite(UUID.randomUUID().toString());
        try (BatchTableCommit commit = table.newBatchWriteBuilder().newCommit()) {
            List<CommitMessage> rewritten = new ArrayList<>();
            for (AppendCompactTask task : new AppendCompactCoordinator(table, false).run()) {
                rewritten.add(task.doCompact(table, write));
            }
            commit.commit(rewritten);
        } finally {
            write.close();
        }
    }
}
