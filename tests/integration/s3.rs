//! A real S3 server, where `HEADWATER_TEST_S3` names one on this machine, as `.ci/run` does.
//!
//! The SQL files and the tests of several processes then run on it too.

use std::process::Command;

use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3Builder;

use crate::shell::{csv, shell};
use crate::support::{TestWarehouse, rows, run};

pub const BUCKET: &str = "headwater";
const KEY_ID: &str = "headwater";
pub const SECRET: &str = "headwater-secret";

/// The address of an S3 server on loopback, which takes the keys above.
#[derive(Clone)]
pub struct Endpoint(String);

impl Endpoint {
    pub fn new(url: String) -> Self {
        let port = url.strip_prefix("http://127.0.0.1:");
        assert!(port.is_some_and(|port| port.parse::<u16>().is_ok()), "{url} is not on loopback");
        Self(url)
    }

    pub fn from_env() -> Option<Self> {
        std::env::var("HEADWATER_TEST_S3").ok().map(Self::new)
    }

    pub fn settings(&self) -> AmazonS3Builder {
        let settings = AmazonS3Builder::new().with_endpoint(&self.0).with_allow_http(true);
        settings.with_access_key_id(KEY_ID).with_secret_access_key(SECRET)
    }

    /// Gives a process this server, and nothing of the user's own account.
    pub fn export_to(&self, command: &mut Command) {
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.envs([
            ("AWS_ENDPOINT_URL", self.0.as_str()),
            ("AWS_ACCESS_KEY_ID", KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ]);
    }
}

fn key(warehouse: &TestWarehouse, path: &str) -> object_store::path::Path {
    format!("{}/{path}", warehouse.path().splitn(4, '/').last().unwrap()).into()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it needs an S3 server: see .ci/with-s3"]
async fn a_large_file_goes_up_in_parts() {
    let endpoint = Endpoint::from_env().expect("HEADWATER_TEST_S3 names no server");
    let warehouse = TestWarehouse::on_s3(&endpoint);
    run(
        &warehouse.connect().await,
        "CREATE TABLE t (v STRING) WITH ('file.compression' = 'none');
         INSERT INTO t SELECT repeat(lpad(CAST(value AS STRING), 4, '0'), 3000) FROM range(2000)",
    )
    .await;
    let db = warehouse.connect().await;
    let read = "SELECT count(DISTINCT v), sum(octet_length(v)) FROM t";
    assert_eq!(rows(&db, read).await, ["2000 24000000"]);

    let file = rows(&db, "SELECT file_path FROM t$files").await.remove(0);
    let file = key(&warehouse, &file[file.find("default.db").unwrap()..]);
    let store = endpoint.settings().with_bucket_name(BUCKET).build().unwrap();
    // The tag of a multipart upload ends with its number of parts.
    assert!(store.head(&file).await.unwrap().e_tag.unwrap().ends_with("-3\""));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it needs an S3 server: see .ci/with-s3"]
async fn a_listing_goes_past_a_thousand_entries() {
    let endpoint = Endpoint::from_env().expect("HEADWATER_TEST_S3 names no server");
    let warehouse = TestWarehouse::on_s3(&endpoint);
    let db = warehouse.connect().await;
    run(&db, "CREATE TABLE t AS SELECT 1 AS n").await;
    let store = endpoint.settings().with_bucket_name(BUCKET).build().unwrap();
    let orphan = |n| key(&warehouse, &format!("default.db/t/bucket-0/data-{n}.parquet"));
    for n in 0..1100 {
        store.put(&orphan(n), "x".into()).await.unwrap();
    }
    let list = "CALL remove_orphan_files('t', older_than => now(), dry_run => true)";
    let listed = rows(&db, list).await;
    assert_eq!(listed.iter().filter(|row| row.contains("/data-")).count(), 1100);
    run(&db, "DROP TABLE t").await;
    assert!(store.head(&orphan(999)).await.is_err());
}

#[test]
#[ignore = "it needs an S3 server: see .ci/with-s3"]
fn the_shell_takes_its_keys_from_a_profile_and_reads_s3a_urls() {
    let endpoint = Endpoint::from_env().expect("HEADWATER_TEST_S3 names no server");
    let warehouse = TestWarehouse::on_s3(&endpoint);
    csv(&warehouse, "CREATE TABLE t AS SELECT 7 AS n");
    let profiles = tempfile::NamedTempFile::new().unwrap();
    let profile = |name, secret| {
        format!("[{name}]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {secret}\n")
    };
    std::fs::write(&profiles, profile("default", "wrong") + &profile("lake", SECRET)).unwrap();
    let location = warehouse.path().replace("s3://", "s3a://");
    let sql = format!(
        "CREATE EXTERNAL TABLE e STORED AS PAIMON LOCATION '{location}/default.db/t'; SELECT * FROM e"
    );
    let with_profile = |name| {
        let mut command = shell(&warehouse, &["-q", "-c", &sql]);
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
        command.env("AWS_SHARED_CREDENTIALS_FILE", profiles.path()).env("AWS_PROFILE", name);
        let output = command.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(with_profile("lake"), "n\n7\n");
    assert!(with_profile("default").contains("403 Forbidden"));
}
