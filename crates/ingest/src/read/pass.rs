//! One pass over an input: its pieces are decoded side by side, and then taken in order.

use std::sync::{Arc, mpsc};
use std::thread;

use headwater_base::Result;

use super::notations::{Draft, Evidence, Notations};
use super::threads::{crash, not_started};
use crate::decode::{self, Decoder, Input, Piece};
use crate::rows::Rows;
use crate::schema::{Column, Target};

/// With more, the table's writer is what takes the time.
const MAX_THREADS: usize = 8;
/// One to work on, and one whose result waits.
const JOBS_PER_THREAD: usize = 2;
/// A file gets no more than a thread for this much of it, which may be compressed.
const BYTES_PER_THREAD: u64 = 128 << 10;

pub struct Pass {
    pub input: Input,
    pub decoder: Box<dyn Decoder>,
    pub notations: Notations,
}

impl Pass {
    pub fn open(input: &Input, target: &Target) -> Result<Self> {
        let (input, notations) = (input.again(), Notations::new(&input.options));
        Ok(Self { decoder: decode::open(&input, target)?, input, notations })
    }

    /// [Finishes](Notations::finish) a draft. `all` are the columns of the fields in `rows`.
    pub fn finish(
        &mut self,
        draft: Draft,
        rows: &Rows,
        target: &Target,
        all: &[Column],
    ) -> Result<Draft> {
        let (input, suggests_decimal_comma) = (&self.input, self.decoder.suggests_decimal_comma());
        let evidence = Evidence { rows, columns: all, target, input, suggests_decimal_comma };
        self.notations.finish(draft, &evidence)
    }

    /// Decodes and `prepare`s the rest on up to `threads` threads, and `deliver`s it in order.
    /// `deliver` may replace the target, for the pieces that are cut from then on.
    pub fn each_piece<Done: Send>(
        &mut self,
        mut target: Arc<Target>,
        threads: usize,
        prepare: impl Fn(Rows, &Target, &Notations) -> Result<Done> + Sync,
        mut deliver: impl FnMut(Done, &mut Self, &mut Arc<Target>) -> Result<()>,
    ) -> Result<()> {
        let work = &|(piece, target, notations): (Result<Piece>, Arc<Target>, Notations)| {
            prepare(piece?(&target)?, &target, &notations)
        };
        let worthwhile = self.input.source.size().unwrap_or(u64::MAX).div_ceil(BYTES_PER_THREAD);
        let threads = worthwhile.min(threads.min(MAX_THREADS) as u64).max(1) as usize;
        thread::scope(|scope| {
            let start = |_| {
                let ((to_thread, jobs), (to_us, results)) = (mpsc::channel(), mpsc::channel());
                let run = move || jobs.into_iter().all(|job| to_us.send(work(job)).is_ok());
                let thread = thread::Builder::new().name("ingest-parse".to_owned());
                thread.spawn_scoped(scope, run).map(|_| (to_thread, results)).map_err(not_started)
            };
            // The threads take turns, so the next result is always at a known one.
            let workers = (0..threads).map(start).collect::<Result<Vec<_>>>()?;
            let (mut sent, mut done, mut has_failed) = (0, 0, false);
            loop {
                while sent - done < threads * JOBS_PER_THREAD
                    && !has_failed
                    && let Some(piece) = self.decoder.cut(&target, sent == done).transpose()
                {
                    // An error waits for its turn, behind the rows that came before it.
                    has_failed = piece.is_err();
                    let job = (piece, Arc::clone(&target), self.notations.clone());
                    workers[sent % threads].0.send(job).map_err(|_| crash())?;
                    sent += 1;
                }
                if sent == done {
                    return Ok(());
                }
                let prepared = workers[done % threads].1.recv().map_err(|_| crash())??;
                deliver(prepared, self, &mut target)?;
                done += 1;
            }
        })
    }
}
