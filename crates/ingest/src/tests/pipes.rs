//! Input that stays open.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use arrow::array::Int64Array;
use headwater_base::Result;
use tokio::sync::mpsc::Receiver;
use tokio::sync::mpsc::error::TryRecvError;

use super::support::*;
use crate::Stop;
use crate::read::Event;

/// A run whose input stays open.
struct Pipe {
    stop: Stop,
    events: Receiver<Result<Event>>,
    writer: Option<PipeWriter>,
    _reader: PipeReader,
}

impl Run {
    fn pipe(&self) -> Pipe {
        let (reader, writer) = io::pipe().unwrap();
        let job = self.job(&[format!("/dev/fd/{}", reader.as_raw_fd()).into()]).unwrap();
        let events = self.read(&job).unwrap();
        Pipe { events, stop: job.stop, writer: Some(writer), _reader: reader }
    }
}

impl Pipe {
    fn write(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.writer.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// Lets the reader see what was written so far on its own.
    fn pause(&mut self) -> &mut Self {
        thread::sleep(Duration::from_millis(60));
        self
    }

    fn stop(&mut self) -> &mut Self {
        self.stop.request();
        self
    }

    fn close(&mut self) -> &mut Self {
        self.writer = None;
        self
    }

    /// What comes until there are `count` rows, or the run ends.
    #[track_caller]
    fn expect(&mut self, count: usize) -> Outcome {
        let deadline = Instant::now() + Duration::from_secs(20);
        let mut outcome = Outcome::default();
        while outcome.rows_so_far().len() < count {
            match self.events.try_recv() {
                Ok(event) => outcome.add(event),
                Err(TryRecvError::Empty) => thread::sleep(Duration::from_millis(1)),
                Err(TryRecvError::Disconnected) => break,
            }
            assert!(Instant::now() < deadline, "nothing more came after {outcome:?}");
        }
        outcome
    }

    #[track_caller]
    fn expect_end(&mut self) -> Outcome {
        self.expect(usize::MAX)
    }
}

#[test]
fn a_row_comes_out_promptly_while_the_pipe_stays_open() {
    let mut pipe = notes().pipe();
    let delays = (0..10).map(|id| {
        let start = Instant::now();
        assert_eq!(pipe.write(format!("{{\"id\":{id}}}\n")).expect(1).rows(), [id.to_string()]);
        start.elapsed()
    });
    // The best of ten, as a busy machine may hold up any one.
    assert!(delays.min().unwrap() < Duration::from_millis(50));
    assert!(pipe.close().expect_end().rows().is_empty());
}

#[test]
fn a_write_may_end_anywhere() {
    let mut pipe = notes().pipe();
    pipe.write("Title\r").pause().write("\nid;no").pause().write("te\r\n1;\"a\r").pause();
    assert_eq!(pipe.write("\nb\"\r").expect(1).rows(), ["1|a\r\nb"]);
    pipe.write(b"\n2;\xc3").pause();
    assert_eq!(pipe.write(b"\xa9\r\n").expect(1).rows(), ["2|é"]);
    pipe.write("x;\r\n").expect_end().fails(&["line 6"]);
}

#[test]
fn compressed_rows_come_out_as_they_are_flushed() {
    let mut pipe = notes().pipe();
    assert_eq!(pipe.write(gzip("id\n1\n")).expect(1).rows(), ["1"]);
    assert_eq!(pipe.write(gzip("2\n")).expect(1).rows(), ["2"]);
}

#[test]
fn a_line_without_end_is_refused_before_the_pipe_closes() {
    let mut pipe = notes().flags("--max-line-size 1024").pipe();
    pipe.write("x".repeat(2000)).expect_end().fails(&["line 1", "--max-line-size"]);
}

#[test]
fn a_row_that_the_pipe_ends_in_is_bad_and_its_offset_is_not_reached() {
    let cut = "id,note\n1,whole\n2,cut sh";
    let outcome = notes().pipe().write(cut).close().expect_end();
    outcome.fails(&["line 3", "no line end"]);
    assert_eq!(outcome.rows_so_far(), ["1|whole"]);

    let table = notes().flags("--offset-column id").rejecting();
    let outcome = table.pipe().write(cut).close().expect_end();
    assert_eq!(outcome.rows(), ["1|whole"]);
    assert_eq!(outcome.chunks.iter().filter_map(|c| c.offsets.get("")).max(), Some(&1));
    assert_eq!(table.rejects()[0]["record"], "2,cut sh");
    assert_eq!(notes().pipe().write("{\"id\":1}").close().expect_end().rows(), ["1"]);
}

#[test]
fn a_stop_gives_the_whole_lines_that_were_read() {
    for table in [notes(), Run::create()] {
        let mut pipe = table.pipe();
        let outcome = pipe.write("id,note\n").pause().write("1,a\n2,b\n3,c").stop().expect_end();
        outcome.fails(&["interrupted", "line 4", "dropped"]);
        assert_eq!(outcome.rows_so_far(), ["1|a", "2|b"]);
    }
}

#[test]
fn parquet_can_be_piped() {
    let mut pipe = notes().flags("--input-format parquet").pipe();
    pipe.write(parquet([("id", Arc::new(Int64Array::from(vec![1])))]));
    assert_eq!(pipe.close().expect_end().rows(), ["1"]);
}

#[test]
fn a_piped_array_gives_rows_as_they_come_and_must_be_closed() {
    let mut pipe = notes().pipe();
    pipe.write("[\n").pause().write("{\"id\":\n").pause();
    assert_eq!(pipe.write("1},\n").expect(1).rows(), ["1"]);
    pipe.close().expect_end().fails(&["line 3", "never closed"]);
}

#[test]
fn a_stream_makes_its_table_from_the_first_rows_and_changes_it_for_later_ones() {
    let mut pipe = Run::create().flags("--evolve-schema").pipe();
    let first = pipe.write("{\"a\":1}\n").expect(1);
    assert_eq!(first.statements, ["CREATE TABLE t (a BIGINT)"]);
    assert!(pipe.write("{\"a\":2,\"b\":null}\n").expect(1).statements.is_empty());
    let later = pipe.write("{\"a\":2.5,\"b\":true}\n").expect(1);
    let changes = ["ADD COLUMN b BOOLEAN", "ALTER COLUMN a TYPE DECIMAL(20, 1)"];
    assert_eq!(later.statements, changes.map(|change| format!("ALTER TABLE t {change}")));
    assert_eq!(later.rows(), ["2.5|true"]);
}

#[test]
fn a_header_alone_does_not_decide_the_types_of_a_stream() {
    let mut pipe = Run::create().pipe();
    pipe.write("a,b\n");
    thread::sleep(Duration::from_millis(400));
    assert_eq!(pipe.write("1,x\n").expect(1).statements, ["CREATE TABLE t (a BIGINT, b STRING)"]);
}
