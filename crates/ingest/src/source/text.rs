//! Cuts a stream of bytes into blocks of whole lines.
//!
//! A thread does the blocking reads. That lets decompression run beside parsing, and lets a quiet
//! pipe give up the lines that it has instead of waiting for a full block.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{mem, thread};

use encoding_rs_io::DecodeReaderBytesBuilder;
use headwater_base::{Error, Result};
use memchr::{memchr_iter, memrchr2};

use super::bytes::Bytes;
use super::{Reading, kcat};
use crate::Stop;
use crate::rows::Problem;

const BLOCK_SIZE: usize = 1 << 20;
const READ_SIZE: usize = 1 << 17;
const READS_AHEAD: usize = 16;
/// How often a wait on a quiet pipe looks for a request to stop.
const HEED: Duration = Duration::from_millis(50);
/// How long it then waits for a read that may be on its way.
const LAST_WAIT: Duration = Duration::from_millis(500);
const UNFINISHED: &str = "interrupted before this record had ended, so it was dropped";

/// Whole lines, each with its line end.
#[derive(Debug)]
pub struct Block {
    pub text: String,
    /// The number of the first, from 1.
    pub line: u64,
    pub is_last: bool,
    /// Whether a pipe ended in the last line, whose line end is ours.
    pub is_cut: bool,
}

impl Block {
    pub(super) fn line_at(&self, position: usize) -> u64 {
        self.line + count_lines(&self.text[..position])
    }
}

/// Counts line ends, be they LF, CRLF or CR.
pub fn count_lines(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

pub(super) fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// How long to wait for a block to fill.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    UntilFull,
    /// This long after its first bytes came.
    Linger(Duration),
    /// Unless a full block is at hand, there is none.
    Never,
}

pub(super) struct Text<'a> {
    pub reading: Reading<'a>,
    /// An empty read is the end.
    reads: Receiver<io::Result<Vec<u8>>>,
    has_ended: bool,
    /// The reads ended because they were asked to.
    has_stopped: bool,
    /// Whether the keys and headers of Kafka's messages may be any bytes, as no column takes them.
    pub drops_envelopes: bool,
    /// What no block has taken yet, and the number of its first line.
    pending: Vec<u8>,
    line: u64,
    /// How much of `pending` is known to be an unfinished record, and when the rest began to come.
    unfinished: usize,
    arrived: Option<Instant>,
    /// The last block ended in a CR, whose LF may be still to come.
    after_return: bool,
}

impl<'a> Text<'a> {
    pub fn new(reading: Reading<'a>, bytes: Bytes) -> Result<Self> {
        // UTF-8 passes untouched, so that damage is reported and not replaced.
        let text = DecodeReaderBytesBuilder::new()
            .encoding(reading.options.encoding)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        let (sender, reads) = mpsc::sync_channel(READS_AHEAD);
        let thread = thread::Builder::new().name("ingest-read".to_owned());
        let stop = reading.options.stop.clone();
        thread
            .spawn(move || pump(text, &sender, &stop))
            .map_err(|cause| reading.input.error(&cause))?;
        Ok(Self {
            reading,
            reads,
            has_ended: false,
            has_stopped: false,
            drops_envelopes: false,
            pending: Vec::new(),
            line: 1,
            unfinished: 0,
            arrived: None,
            after_return: false,
        })
    }

    /// The next lines, or `None` at the end.
    pub fn next(&mut self, wait: Wait) -> Result<Option<Block>> {
        while !self.has_ended {
            if self.has_stopped {
                return Err(match self.pending.is_empty() {
                    true => Stop::error(),
                    false => self.reading.error(self.line, &Problem::of_row(UNFINISHED)),
                });
            }
            if self.unfinished > self.reading.options.max_line_size {
                return Err(self.reading.too_long(self.line));
            }
            if !self.gather(wait)? && wait == Wait::Never {
                break;
            }
            let is_open = self.has_ended && self.pending.last().is_some_and(|b| !is_line_end(b));
            if is_open {
                self.pending.push(b'\n');
            }
            let end = memrchr2(b'\n', b'\r', &self.pending).map_or(0, |last| last + 1);
            (self.unfinished, self.arrived) = (self.pending.len() - end, None);
            if end > 0 {
                let rest = self.pending.split_off(end);
                let lines = mem::replace(&mut self.pending, rest);
                return self.block(lines, is_open && self.reading.input.may_be_cut()).map(Some);
            }
        }
        Ok(None)
    }

    /// Takes back the end of the latest block, to offer it again with what follows.
    pub fn give_back(&mut self, rest: &str) {
        self.pending.splice(..0, rest.bytes());
        self.unfinished = self.pending.len();
        self.line -= count_lines(rest);
        self.after_return = false;
    }

    /// Reads on, and says whether there is now a full block, or the last.
    fn gather(&mut self, wait: Wait) -> Result<bool> {
        // Doubling keeps the work linear when a long record is given back again and again.
        let limit = self.reading.options.max_line_size;
        let enough = BLOCK_SIZE.max((2 * self.unfinished).min(limit + 1));
        while self.pending.len() < enough && !self.has_ended {
            let read = match (wait, self.arrived) {
                (Wait::Never, _) => self.reads.recv_timeout(Duration::ZERO),
                (Wait::Linger(time), Some(since)) => {
                    self.reads.recv_timeout(time.saturating_sub(since.elapsed()))
                }
                _ => self.wait_for_read(),
            };
            let read = match read {
                Ok(read) => read,
                Err(RecvTimeoutError::Timeout) => return Ok(false),
                Err(RecvTimeoutError::Disconnected) if self.reading.options.stop.is_requested() => {
                    self.has_stopped = true;
                    return Ok(true);
                }
                Err(RecvTimeoutError::Disconnected) => Err(io::ErrorKind::BrokenPipe.into()),
            };
            let bytes = read.map_err(|cause| self.reading.input.error(&cause))?;
            self.has_ended = bytes.is_empty();
            if bytes.len() >= READ_SIZE / 2 {
                self.pending.reserve(enough + READ_SIZE - self.pending.len());
            }
            let after_return = mem::take(&mut self.after_return) && self.pending.is_empty();
            self.pending
                .extend(bytes.strip_prefix(b"\n").filter(|_| after_return).unwrap_or(&bytes));
            #[expect(clippy::disallowed_methods, reason = "a pipe fills in the machine's time")]
            self.arrived.get_or_insert_with(Instant::now);
        }
        Ok(true)
    }

    /// After a request to stop, a pipe that stays quiet counts as disconnected.
    fn wait_for_read(&self) -> Result<io::Result<Vec<u8>>, RecvTimeoutError> {
        loop {
            let is_last_wait = self.reading.options.stop.is_requested();
            match self.reads.recv_timeout(if is_last_wait { LAST_WAIT } else { HEED }) {
                Err(RecvTimeoutError::Timeout) if !is_last_wait => {}
                read => return read.map_err(|_| RecvTimeoutError::Disconnected),
            }
        }
    }

    fn block(&mut self, lines: Vec<u8>, is_cut: bool) -> Result<Block> {
        let text = String::from_utf8(lines).or_else(|error| match self.drops_envelopes {
            true => String::from_utf8(kcat::with_keys_as_text(error.as_bytes())),
            false => Err(error),
        });
        let text = text.map_err(|error| {
            let valid = error.as_bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid());
            self.not_unicode(self.line + count_lines(valid))
        })?;
        // UTF-16 without its mark is valid UTF-8, but half of it is NUL.
        if self.line == 1 && text.bytes().take(2).any(|byte| byte == 0) {
            return Err(self.not_unicode(1));
        }
        let line = self.line;
        self.line += count_lines(&text);
        self.after_return = text.ends_with('\r');
        Ok(Block { text, line, is_last: self.has_ended, is_cut })
    }

    fn not_unicode(&self, line: u64) -> Error {
        let problem = Problem::of_row(
            "this is not UTF-8, nor UTF-16 with a byte-order mark. Save it as \"CSV UTF-8\", or \
             name its encoding, as in --encoding windows-1252. \
             If it is Parquet, pass --input-format parquet",
        );
        self.reading.error(line, &problem)
    }
}

/// Sends what `text` gives until it ends or fails, nobody listens, or it is asked to stop.
fn pump(mut text: impl Read, sender: &SyncSender<io::Result<Vec<u8>>>, stop: &Stop) {
    let mut buffer = vec![0; READ_SIZE];
    loop {
        // One more read takes what the pipe held at the request.
        let is_last = stop.is_requested();
        let read = match text.read(&mut buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            read => read.map(|count| buffer[..count].to_vec()),
        };
        let has_more = read.as_ref().is_ok_and(|bytes| !bytes.is_empty());
        if sender.send(read).is_err() || !has_more || is_last {
            return;
        }
    }
}
