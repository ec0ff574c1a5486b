//! Chooses the columns of some files, with every row having a say.

use std::sync::Arc;
use std::thread;

use headwater_base::Result;
use itertools::Itertools;

use super::{Conversion, Part, TextFiles, check_records, explained};
use crate::Source;
use crate::convert::Guesses;
use crate::decode::Input;
use crate::read::threads::{abandoned, crash, not_started, on_thread};
use crate::read::{Notations, Pass};
use crate::rows::Rows;
use crate::schema::{Column, Target, ValueType};

/// Fails once nobody waits for the outcome.
type GoOn<'a> = &'a (dyn Fn() -> Result<()> + Sync);

impl TextFiles {
    /// The columns, in the order in which they first appear, and how to read them.
    pub async fn survey(
        mut self,
        sources: Vec<Arc<dyn Source>>,
        threads: usize,
    ) -> Result<(Vec<Column>, Self)> {
        self.is_declared = false;
        let inputs = sources.into_iter().map(|source| self.input(source)).collect_vec();
        let mut outcome = on_thread(move |sender| {
            let go_on = || if sender.is_closed() { Err(abandoned()) } else { Ok(()) };
            let columns = self.columns(&inputs, threads, &go_on).map_err(explained)?;
            sender.blocking_send(Ok((columns, self))).map_err(|_| abandoned())
        })?;
        outcome.recv().await.unwrap_or_else(|| Err(crash()))
    }

    fn columns(&mut self, inputs: &[Input], threads: usize, go_on: GoOn) -> Result<Vec<Column>> {
        let mut all = Guesses::as_written();
        for several in inputs.chunks(threads.max(1)) {
            for guesses in guesses_of_each(several, threads, go_on)? {
                let names = self.join_names(&guesses.names(), &all.names());
                all.merge(guesses.renamed(names));
            }
        }
        all.drop_empty();
        let doubtful = all.doubtful();
        let mut columns = all.take_columns(false).collect_vec();
        if doubtful.is_empty() {
            return Ok(columns);
        }

        // What has two readings, or none, stays text: the query can still say what it means.
        let type_of = |column: usize| columns[column].value_type.clone();
        let trial = |&column| Conversion { column, value_type: type_of(column), zone: None };
        let (trials, guessed) = (doubtful.iter().map(trial).collect_vec(), columns.clone());
        for input in inputs {
            self.read(input, &guessed, &trials, threads, &mut |part: Part| {
                for (at, values) in doubtful.iter().zip(part.columns) {
                    if !values.problems.is_empty() {
                        columns[*at].value_type = ValueType::STRING;
                    }
                }
                go_on()
            })?;
        }
        Ok(columns)
    }
}

/// Reads the files side by side, since a small one keeps only one thread busy.
fn guesses_of_each(inputs: &[Input], threads: usize, go_on: GoOn) -> Result<Vec<Guesses>> {
    let share = threads.div_ceil(inputs.len());
    thread::scope(|scope| {
        let start = |input| {
            let thread = thread::Builder::new().name("ingest".to_owned());
            thread.spawn_scoped(scope, move || guesses(input, share, go_on)).map_err(not_started)
        };
        let started: Vec<_> = inputs.iter().map(start).try_collect()?;
        started.into_iter().map(|thread| thread.join().map_err(|_| crash())?).collect()
    })
}

fn guesses(input: &Input, threads: usize, go_on: GoOn) -> Result<Guesses> {
    let observe = |rows: Rows, _: &Target, _: &Notations| {
        check_records(&rows, input)?;
        let mut guesses = Guesses::as_written();
        for field in &rows.fields {
            guesses.observe(&field.name, field.values.cells()?.iter());
        }
        Ok(guesses)
    };
    let (target, mut all) = (Target::as_written(Arc::clone(&input.options)), Guesses::as_written());
    Pass::open(input, &target)?.each_piece(Arc::new(target), threads, observe, |more, _, _| {
        all.merge(more);
        go_on()
    })?;
    Ok(all)
}
