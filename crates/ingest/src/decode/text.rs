//! Cuts text into blocks of whole lines, for the decoders of text formats.

use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, mem};

use headwater_base::{Error, Result};
use memchr::memrchr2;

use super::read_ahead::{self, READ_SIZE, Received};
use super::{Input, kcat};
use crate::rows::{Block, Place};
use crate::schema::{Target, Unknown};
use crate::{Offset, Problem, Skipped, Stop, count_lines, is_line_end};

const BLOCK_SIZE: usize = 1 << 20;
/// How long a stream's first bytes wait for more, so that a busy one gives large blocks.
const LINGER: Duration = Duration::from_millis(10);
/// That wait when the rows will decide the columns of a new table.
const SAMPLE_LINGER: Duration = Duration::from_millis(250);
/// How often a wait on a quiet stream looks for a request to stop.
const STOP_CHECK: Duration = Duration::from_millis(50);
/// How long it then waits for a read that may be on its way.
const LAST_WAIT: Duration = Duration::from_millis(500);
const UNFINISHED: &str = "interrupted before this record had ended, so it was dropped";

pub struct Text {
    pub input: Input,
    /// The lines that were in no piece.
    pub skipped: Skipped,
    reads: Receiver<Result<Option<Received>>>,
    has_ended: bool,
    /// The reads ended because they were asked to.
    has_stopped: bool,
    peeked: Option<Block>,
    /// What no block has taken yet, its messages, and the number of its first line.
    pending: Vec<u8>,
    messages: Vec<(Range<usize>, Offset)>,
    line: u64,
    /// How much of `pending` is known to be an unfinished record, and when the rest began to come.
    unfinished: usize,
    arrived: Option<Instant>,
    /// The last block ended in a CR, whose LF may be still to come.
    after_return: bool,
}

impl Text {
    pub fn open(input: &Input) -> Result<Self> {
        Ok(Self {
            input: input.clone(),
            skipped: Skipped::default(),
            reads: read_ahead::start(input)?,
            has_ended: false,
            has_stopped: false,
            peeked: None,
            pending: Vec::new(),
            messages: Vec::new(),
            line: 1,
            unfinished: 0,
            arrived: None,
            after_return: false,
        })
    }

    /// Passes over blank blocks, and shows the one that comes next.
    pub fn peek(&mut self, target: &Target) -> Result<Option<&str>> {
        while let Some(block) = self.next(target, true)? {
            if !block.text.trim_start().is_empty() {
                return Ok(Some(&self.peeked.insert(block).text));
            }
            self.skipped.blank += count_lines(&block.text);
        }
        Ok(None)
    }

    /// The next lines, on the terms of [`Decoder::cut`](super::Decoder::cut).
    pub fn next(&mut self, target: &Target, may_wait: bool) -> Result<Option<Block>> {
        let is_stream = self.input.is_stream();
        let linger = if target.unknown == Unknown::Create { SAMPLE_LINGER } else { LINGER };
        let may_wait = may_wait || !is_stream;
        while self.peeked.is_none() && !self.has_ended {
            if self.has_stopped {
                return Err(match self.pending.is_empty() {
                    true => Stop::error(),
                    false => self.input.error_in_line(self.line, &Problem::of_row(UNFINISHED)),
                });
            }
            if self.unfinished > self.input.options.line_limit() {
                return Err(too_long(&self.input, &Place::Line(self.line)));
            }
            if !self.gather(may_wait, is_stream.then_some(linger))? && !may_wait {
                break;
            }
            let is_open = self.has_ended && self.pending.last().is_some_and(|b| !is_line_end(b));
            if is_open {
                self.pending.push(b'\n');
            }
            let end = memrchr2(b'\n', b'\r', &self.pending).map_or(0, |last| last + 1);
            (self.unfinished, self.arrived) = (self.pending.len() - end, None);
            if end > 0 {
                let is_cut = is_open && self.input.source.may_be_cut();
                return self.take_block(end, is_cut, target).map(Some);
            }
        }
        Ok(self.peeked.take())
    }

    /// Takes back the end of the latest block, to offer it again with what follows.
    pub fn give_back(&mut self, rest: &str) {
        self.pending.splice(..0, rest.bytes());
        self.unfinished = self.pending.len();
        self.line -= count_lines(rest);
        self.after_return = false;
    }

    /// Reads on, and says whether there is now a full block, or the last.
    fn gather(&mut self, may_wait: bool, linger: Option<Duration>) -> Result<bool> {
        // Doubling keeps the work linear when a long record is given back again and again.
        let enough = BLOCK_SIZE.max((2 * self.unfinished).min(self.input.options.line_limit() + 1));
        while self.pending.len() < enough && !self.has_ended {
            let read = match linger.zip(self.arrived) {
                _ if !may_wait => self.reads.recv_timeout(Duration::ZERO),
                Some((time, since)) => {
                    self.reads.recv_timeout(time.saturating_sub(since.elapsed()))
                }
                None => self.wait_for_read(),
            };
            let read = match read {
                Ok(read) => read?,
                Err(RecvTimeoutError::Timeout) => return Ok(false),
                Err(_) if self.input.stop.is_requested() => {
                    self.has_stopped = true;
                    return Ok(true);
                }
                Err(_) => return Err(self.input.io_error(&io::ErrorKind::BrokenPipe.into())),
            };
            self.has_ended = read.is_none();
            let ((bytes, messages), at) = (read.unwrap_or_default(), self.pending.len());
            if bytes.len() >= READ_SIZE / 2 {
                self.pending.reserve(enough + READ_SIZE - at);
            }
            let after_return = mem::take(&mut self.after_return) && at == 0;
            self.pending
                .extend(bytes.strip_prefix(b"\n").filter(|_| after_return).unwrap_or(&bytes));
            let moved =
                |(span, offset): (Range<usize>, _)| (at + span.start..at + span.end, offset);
            self.messages.extend(messages.into_iter().map(moved));
            #[expect(clippy::disallowed_methods, reason = "a pipe fills in the machine's time")]
            self.arrived.get_or_insert_with(Instant::now);
        }
        Ok(true)
    }

    /// After a request to stop, a stream that stays quiet counts as disconnected.
    fn wait_for_read(&self) -> Result<Result<Option<Received>>, RecvTimeoutError> {
        loop {
            let is_last_wait = self.input.stop.is_requested();
            match self.reads.recv_timeout(if is_last_wait { LAST_WAIT } else { STOP_CHECK }) {
                Err(RecvTimeoutError::Timeout) if !is_last_wait => {}
                read => return read.map_err(|_| RecvTimeoutError::Disconnected),
            }
        }
    }

    fn take_block(&mut self, end: usize, is_cut: bool, target: &Target) -> Result<Block> {
        let (rest, messages) = (self.pending.split_off(end), mem::take(&mut self.messages));
        let text = String::from_utf8(mem::replace(&mut self.pending, rest)).or_else(|error| {
            // The keys and headers in envelopes may be any bytes, where no column takes them.
            match target.opens_envelopes() && messages.is_empty() {
                true => String::from_utf8(kcat::with_keys_as_text(error.as_bytes())),
                false => Err(error),
            }
        });
        let text = text.map_err(|error| {
            let valid = error.as_bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid());
            self.not_unicode(self.line + count_lines(valid))
        })?;
        // UTF-16 without its mark is valid UTF-8, but half of it is NUL.
        if self.line == 1 && text.bytes().take(2).any(|byte| byte == 0) {
            return Err(self.not_unicode(1));
        }
        let (line, is_closed) = (self.line, self.has_ended || !messages.is_empty());
        self.line += count_lines(&text);
        self.after_return = text.ends_with('\r');
        Ok(Block { text, line, is_closed, is_cut, messages })
    }

    fn not_unicode(&self, line: u64) -> Error {
        let reason = "this is not UTF-8, nor UTF-16 with a byte-order mark. Save it as \
                      \"CSV UTF-8\", or name its encoding, as in --encoding windows-1252. \
                      If it is Parquet, pass --input-format parquet";
        self.input.error_in_line(line, &Problem::of_row(reason))
    }
}

/// Checks the size of a record that ended before the limit on unfinished ones caught it.
#[inline]
pub fn check_size(input: &Input, block: &Block, record: &Range<usize>) -> Result<()> {
    let fits = record.len() <= input.options.line_limit();
    if fits { Ok(()) } else { Err(too_long(input, &block.place_at(record.start))) }
}

fn too_long(input: &Input, place: &Place) -> Error {
    let reason = format!(
        "the line is longer than {} bytes. \
         Raise --max-line-size, or look for a quote that is never closed",
        input.options.line_limit()
    );
    input.error_at(place, &Problem::of_row(reason))
}
