package headwater.interop;

import java.util.Map;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;

/** Compacts a whole table. */
final class Compaction {
    private Compaction() {}

    static Void compact(FileStoreTable stored) throws Exception {
        FileStoreTable table = stored.copy(Map.of("write-only", "false"));
        if (table.bucketMode() == BucketMode.BUCKET_UNAWARE) {
            try (BatchTableCommit commit = table.newBatchWriteBuilder().newCommit()) {
                commit.commit(Release.compactUnbucketed(table));
            }
        } else {
            try (Writer writer = new Writer(table)) {
                writer.compactEveryBucket();
                writer.commit();
            }
        }
        return null;
    }
}
