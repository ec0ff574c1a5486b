package headwater.interop;

import java.util.UUID;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.index.HashBucketAssigner;
import org.apache.paimon.manifest.BucketEntry;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.RowPartitionKeyExtractor;
import org.apache.paimon.table.sink.TableCommitImpl;
import org.apache.paimon.table.sink.TableWriteImpl;
import org.apache.paimon.utils.IOUtils;

/** A streaming writer and its committer, doing the work of a Flink job with one task. */
final class Writer implements AutoCloseable {
    private final FileStoreTable table;
    private final IOManager spill = IOManager.create(System.getProperty("java.io.tmpdir"));
    private final TableWriteImpl<?> write;
    private final TableCommitImpl commit;
    private final RowPartitionKeyExtractor keys;
    private final HashBucketAssigner dynamicBuckets;
    private long checkpoint;

    Writer(FileStoreTable table) {
        String user = UUID.randomUUID().toString();
        this.table = table;
        this.write = table.newWrite(user).withIOManager(spill);
        this.commit = table.newCommit(user).ignoreEmptyCommit(true);
        this.keys = new RowPartitionKeyExtractor(table.schema());
        this.dynamicBuckets =
                table.bucketMode() == BucketMode.HASH_DYNAMIC
                        ? Release.soleAssigner(table, user)
                        : null;
    }

    void write(InternalRow row) throws Exception {
        if (dynamicBuckets == null) {
            write.write(row);
        } else {
            int hash = keys.trimmedPrimaryKey(row).hashCode();
            write.write(row, dynamicBuckets.assign(keys.partition(row), hash));
        }
    }

    void compactEveryBucket() throws Exception {
        for (BucketEntry bucket : table.newSnapshotReader().bucketEntries()) {
            write.compact(bucket.partition(), bucket.bucket(), true);
        }
    }

    /** Waits for running compactions, then commits them with the rows written so far. */
    void commit() throws Exception {
        checkpoint++;
        commit.commit(checkpoint, write.prepareCommit(true, checkpoint));
    }

    @Override
    public void close() throws Exception {
        IOUtils.closeAll(write, commit, spill);
    }
}
