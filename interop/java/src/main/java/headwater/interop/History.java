package headwater.interop;

import java.util.List;
import org.apache.paimon.fs.Path;
import org.apache.paimon.operation.LocalOrphanFilesClean;
import org.apache.paimon.options.ExpireConfig;
import org.apache.paimon.table.FileStoreTable;

/** Tags, branches, rollback and cleanup. */
final class History {
    private History() {}

    static Void createTag(Request request) throws Exception {
        request.table().createTag(request.text("tag"));
        return null;
    }

    static Void createBranch(Request request) throws Exception {
        request.table().createBranch(request.text("branch"), request.text("tag"));
        return null;
    }

    static Void fastForward(Request request) throws Exception {
        request.table().fastForward(request.text("branch"));
        return null;
    }

    static Void rollback(Request request) throws Exception {
        request.table().rollbackTo(request.number("snapshot"));
        return null;
    }

    /** Expires every snapshot but the latest, as far as consumers allow. */
    static Void expire(FileStoreTable table) {
        ExpireConfig config =
                ExpireConfig.builder()
                        .snapshotRetainMin(1)
                        .snapshotRetainMax(1)
                        .snapshotMaxDeletes(Integer.MAX_VALUE)
                        .build();
        table.newExpireSnapshots().config(config).expire();
        return null;
    }

    /** Removes the unreferenced files that are over a day old, and returns their names. */
    static List<String> removeOrphans(FileStoreTable table) throws Exception {
        return new LocalOrphanFilesClean(table)
                .clean().getDeletedFilesPath().stream().map(Path::getName).toList();
    }
}
