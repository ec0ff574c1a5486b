//! Cleanup of a table whose manifests name a file outside it.

use std::sync::Arc;

use headwater_spec::{BucketChange, Changes, CommitKind, DataFileMeta};

use super::{Retention, expire_snapshots, remove_orphans};
use crate::commit::{Commit, Outcome, Replace, Retry};
use crate::testing::TestTable;

/// Commits a copy of the entry of `t`'s file, changed by `craft`.
async fn commit_crafted(t: &TestTable, craft: impl Fn(&mut DataFileMeta)) {
    let table = t.latest().await;
    let files = table.files().await.unwrap();
    let (id, bucket) = files.iter().next().unwrap();
    let mut file = DataFileMeta { file_name: "victim".into(), ..(*bucket.files[0]).clone() };
    craft(&mut file);
    let change = BucketChange { added: vec![Arc::new(file)], ..BucketChange::new(-1) };
    let changes = Changes::from([(id.clone(), change)]);
    let commit = Commit::new(&table, CommitKind::Append, changes);
    assert!(matches!(commit.run(&Retry::new(&table)).await, Ok(Outcome::Committed(_))));
}

#[tokio::test]
async fn a_crafted_manifest_deletes_nothing_outside_the_table() {
    let crafts: [fn(&mut DataFileMeta, &str); 6] = [
        |file, _| file.file_name = "../../../victim".into(),
        |file, _| file.extra_files = vec!["../../../victim".into()],
        |file, root| file.file_name = format!("{root}/victim"),
        |file, root| file.external_path = Some(format!("file:{root}/victim")),
        |file, root| file.external_path = Some(format!("{root}/default.db/t/../../victim")),
        |file, root| file.external_path = Some(format!("file:{root}/vic/../victim")),
    ];
    for (number, craft) in crafts.into_iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        let (root, victim) = (&folder.path().display().to_string(), folder.path().join("victim"));
        std::fs::write(&victim, "").unwrap();
        std::fs::create_dir(folder.path().join("vic")).unwrap();
        let external = format!("file:{root}/vic");
        let t = TestTable::create(folder, &[], &[("data-file.external-paths", &external)]).await;
        t.write(Replace::Nothing, [(1, 1)]).await;
        commit_crafted(&t, |file| craft(file, root)).await;
        t.write(Replace::Everything, [(2, 2)]).await;
        let table = t.latest().await;
        for refusal in [
            expire_snapshots(&table, &Retention::ONLY_LATEST).await.err(),
            remove_orphans(&table, i64::MAX).await.err(),
        ] {
            let refusal = refusal.map(|error| error.to_string());
            assert!(refusal.as_ref().is_none_or(|text| text.contains("victim")), "{refusal:?}");
        }
        commit_crafted(&t, |file| craft(file, root)).await;
        assert!(t.warehouse.drop_table(&t.name).await.unwrap());
        assert!(victim.exists(), "craft {number}");
    }
}
