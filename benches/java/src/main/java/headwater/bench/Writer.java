// Writes one table as a streaming job does: long-lived writers that share out the buckets.
package headwater.bench;

import java.util.ArrayList;
import java.util.List;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.format.FileFormat;
import org.apache.paimon.format.FormatReaderContext;
import org.apache.paimon.format.FormatReaderFactory;
import org.apache.paimon.fs.Path;
import org.apache.paimon.options.Options;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.StreamTableCommit;
import org.apache.paimon.table.sink.StreamTableWrite;
import org.apache.paimon.table.sink.StreamWriteBuilder;

final class Writer {
  private final FileStoreTable table;
  private final FormatReaderFactory parquet;
  private final List<StreamTableWrite> lanes = new ArrayList<>();
  private final StreamTableCommit committer;
  private long commitId;

  Writer(FileStoreTable table, IOManager spill) {
    this.table = table;
    parquet =
        FileFormat.fromIdentifier("parquet", new Options())
            .createReaderFactory(table.rowType(), table.rowType(), List.of());
    StreamWriteBuilder builder = table.newStreamWriteBuilder();
    for (int i = 0; i < Math.min(Parallel.CORES, table.coreOptions().bucket()); i++) {
      StreamTableWrite lane = builder.newWrite();
      lane.withIOManager(spill);
      lanes.add(lane);
    }
    committer = builder.newCommit();
  }

  /** Each lane reads the whole file and keeps its own buckets' rows, so no row is handed over. */
  void writeFile(Path file) throws Exception {
    long size = table.fileIO().getFileSize(file);
    commit(
        Parallel.map(
            lanes.size(),
            index -> {
              var context = new FormatReaderContext(table.fileIO(), file, size, null, null);
              try (RecordReader<InternalRow> reader = parquet.createReader(context)) {
                writeOwnRows(reader, index);
              }
              return prepare(lanes.get(index));
            }));
  }

  void writeRow(InternalRow row) throws Exception {
    int bucket = lanes.get(0).getBucket(row);
    StreamTableWrite lane = lanes.get(bucket % lanes.size());
    lane.write(row, bucket);
    commit(List.of(prepare(lane)));
  }

  private void writeOwnRows(RecordReader<InternalRow> reader, int index) throws Exception {
    StreamTableWrite lane = lanes.get(index);
    for (var batch = reader.readBatch(); batch != null; batch = reader.readBatch()) {
      for (InternalRow row = batch.next(); row != null; row = batch.next()) {
        int bucket = lane.getBucket(row);
        if (bucket % lanes.size() == index) {
          lane.write(row, bucket);
        }
      }
      batch.releaseBatch();
    }
  }

  /** Waits for compaction, which every engine's write time includes. */
  private List<CommitMessage> prepare(StreamTableWrite lane) throws Exception {
    return lane.prepareCommit(true, commitId);
  }

  private void commit(List<List<CommitMessage>> messages) {
    committer.commit(commitId++, messages.stream().flatMap(List::stream).toList());
  }
}
