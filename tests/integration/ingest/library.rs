//! An application ingests through the library: from files, and from a source of its own.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use headwater::ingest::{Content, Format, Message, Offsets, Options, Progress, Source};
use headwater::{ErrorKind, Result, Subject};

use super::TABLE_KINDS;
use crate::shell::csv;
use crate::support::TestWarehouse;

fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

#[tokio::test]
async fn a_file_is_resumed_exactly_once() {
    let warehouse = TestWarehouse::new();
    let (db, file) = (warehouse.connect().await, format!("{}/in.csv", warehouse.path()));
    let missing = db.ingest("t").input(&file).run().await.unwrap_err();
    assert_eq!((missing.kind(), missing.name_of(Subject::Table)), (ErrorKind::NotFound, Some("t")));

    let options = options(|o| (o.create, o.offset_column) = (true, Some("seq".into())));
    let ingest = |text: &str| {
        std::fs::write(&file, text).unwrap();
        db.ingest("t").input(&file).options(options.clone())
    };
    let (first, mut steps) = (ingest("seq,n\n1,10\n2,20\n"), Vec::new());
    assert_eq!(first.total_bytes(), Some(16));
    let summary = first.run_with(|step| match step {
        Progress::Read(bytes) => steps.push(bytes.to_string()),
        Progress::Defined(sql) => steps.push(sql[..14].to_owned()),
        _ => {}
    });
    assert_eq!(summary.await.unwrap().rows, 2);
    assert_eq!(steps, ["CREATE TABLE t", "16"]);

    let bad = ingest("seq,n\n1,10\n2,20\n3,30\n4,x\n").run().await.unwrap_err();
    assert_eq!((bad.kind(), bad.subject()), (ErrorKind::Constraint, Some((Subject::Column, "n"))));
    assert_eq!(bad.name_of(Subject::File), Some(file.as_str()));

    let resumed = tokio::spawn(ingest("seq,n\n1,10\n2,20\n3,30\n4,40\n").run());
    let summary = resumed.await.unwrap().unwrap();
    assert_eq!((summary.rows, summary.skipped.replayed), (2, 2));
    assert_eq!(csv(&warehouse, "SELECT count(*) c, sum(n) n FROM t"), "c,n\n4,100\n");
}

/// Messages by partition and offset. It starts at its stored offsets, one message too early.
#[derive(Clone, Default)]
struct Queue {
    messages: Vec<(&'static str, i64, &'static str)>,
    /// Once it has given them, it waits for this to close.
    end: Arc<Mutex<Option<mpsc::Receiver<()>>>>,
    committed: Arc<Mutex<Offsets>>,
}

impl Source for Queue {
    fn name(&self) -> String {
        "the queue".to_owned()
    }

    fn open(&self, stored: &Offsets) -> Result<Content> {
        let unread = self.messages.iter().filter(|(key, at, _)| stored.get(*key) <= Some(at));
        let batches = unread.map(|(key, at, text)| Ok(vec![Message::new(*key, *at, *text)]));
        let (batches, end) = (batches.collect::<Vec<_>>(), self.end.lock().unwrap().take());
        let quiet = end.into_iter().flatten().map(|()| Ok(Vec::new()));
        Ok(Content::Messages(Box::new(batches.into_iter().chain(quiet))))
    }

    fn committed(&self, stored: &Offsets) {
        self.committed.lock().unwrap().clone_from(stored);
    }
}

impl Queue {
    fn offsets(&self) -> Vec<i64> {
        self.committed.lock().unwrap().values().copied().collect()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_of_messages_lands_each_row_once_through_a_stop_and_a_bad_row() {
    for table in TABLE_KINDS {
        let warehouse = TestWarehouse::new();
        csv(&warehouse, &format!("CREATE TABLE t (n INT) WITH ({table})"));
        let db = warehouse.connect().await;
        let ingest = |queue: &Queue| {
            let often = Some(Duration::from_millis(20));
            let options = options(|o| (o.source, o.commit_interval) = (Some("q".into()), often));
            db.ingest("t").source(queue.clone()).options(options)
        };
        let (_open, end) = mpsc::channel();
        let messages = vec![("a", 3, "{\n\"n\": 1}"), ("b", 0, r#"{"n": 2}"#), ("a", 5, "")];
        let mut queue = Queue { messages, end: Arc::new(Some(end).into()), ..Queue::default() };

        let run = ingest(&queue);
        let (stop, run) = (run.stop_handle(), tokio::spawn(run.run()));
        while queue.offsets() != [5, 0] {
            assert!(!run.is_finished());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        stop.request();
        let stopped = run.await.unwrap().unwrap_err().to_string();
        assert_eq!(stopped, "interrupted. The 2 rows before it are in the table, 1 without a row");

        queue.messages.extend([("b", 1, r#"{"n": 4}"#), ("a", 6, r#"{"n": "x"}"#)]);
        let error = ingest(&queue).run().await.unwrap_err().to_string();
        assert!(error.starts_with(r#"the queue, offset 6 of "a", column "n""#), "{error}");
        assert_eq!(queue.offsets(), [5, 1]);

        queue.messages[4].2 = r#"{"n": 8}"#;
        let summary = ingest(&queue).run().await.unwrap();
        assert_eq!(summary.to_string(), "1 row(s) written, 2 already in the table");
        assert_eq!(csv(&warehouse, "SELECT count(*) c, sum(n) n FROM t"), "c,n\n4,15\n");
    }
}

#[tokio::test]
async fn messages_may_be_change_events_or_rows_of_csv() {
    let warehouse = TestWarehouse::new();
    csv(&warehouse, "CREATE TABLE t (id INT PRIMARY KEY, note STRING)");
    let db = warehouse.connect().await;
    let ingest = |format, messages| {
        let options = options(|o| (o.source, o.no_header) = (Some("q".into()), true));
        db.ingest("t")
            .source(Queue { messages, ..Queue::default() })
            .format(format)
            .options(options)
    };
    ingest(Format::CSV, vec![("a", 0, "1,one\r\n"), ("a", 1, "2,\"t\nwo\"")]).run().await.unwrap();
    let update = r#"{"op":"u","after":{"id":2,"note":"__debezium_unavailable_value"}}"#;
    let events = vec![("a", 2, r#"{"op":"d","before":{"id":1}}"#), ("a", 3, update)];
    ingest(Format::DEBEZIUM_JSON, events).run().await.unwrap();

    let two_rows = ingest(Format::CSV, vec![("a", 4, "3,x\n4,y")]).run().await.unwrap_err();
    assert!(two_rows.to_string().contains("offset 4 of \"a\": a message must be one whole row"));
    let nameless = ingest(Format::JSON, vec![("a", 4, "{}")]).options(Options::default());
    assert!(nameless.run().await.unwrap_err().to_string().contains("the option `source`"));
    assert_eq!(csv(&warehouse, "SELECT * FROM t"), "id,note\n2,\"t\nwo\"\n");
}
