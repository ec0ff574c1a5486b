//! What becomes of bad rows: the first stops the run, or all go to the `--rejects` file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use headwater_base::{Error, Result};
use headwater_spec::RowKind;
use serde_json::json;

use crate::rows::{Fate, Problem, Rows};
use crate::source::Input;
use crate::{Options, Skipped, io_error};

/// A file with a JSON object on each line for each bad record.
pub(super) struct Rejects {
    path: PathBuf,
    file: BufWriter<File>,
}

impl Rejects {
    pub fn open(options: &Options, inputs: &[Input]) -> Result<Option<Self>> {
        let Some(path) = options.rejects.clone() else { return Ok(None) };
        let real = fs::canonicalize(&path).ok();
        if real.is_some() && inputs.iter().any(|input| fs::canonicalize(input.path()).ok() == real)
        {
            let path = path.display();
            return Err(Error::invalid(format!(
                "--rejects {path} is also an input. Name another file"
            )));
        }
        // A replay skips what earlier runs set aside, so their lines must stay.
        let resumes = options.offset_column.is_some();
        let file =
            File::options().create(true).write(true).append(resumes).truncate(!resumes).open(&path);
        let file =
            file.map_err(|cause| io_error(format_args!("write {}", path.display()), &cause))?;
        Ok(Some(Self { path, file: BufWriter::new(file) }))
    }

    fn write(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
        write(&mut self.file)
            .map_err(|e| io_error(format_args!("write {}", self.path.display()), &e))
    }
}

const TRUNCATE: &str = "the source table was truncated here, which ingest does not do. \
                        Run TRUNCATE on the table, and go on from this event";

/// Which rows go on to the table.
pub(super) struct Verdict {
    pub kept: Vec<bool>,
    /// How many rows come before the error: all, if there is none.
    pub passed: usize,
    pub skipped: Skipped,
    pub error: Option<Error>,
}

pub(super) fn sift(
    rows: &Rows,
    input: &Input,
    mut rejects: Option<&mut Rejects>,
) -> Result<Verdict> {
    let (kept, skipped) = (vec![false; rows.len()], Skipped::default());
    let mut verdict = Verdict { kept, passed: 0, skipped, error: None };
    let mut positions = None;
    for record in rows.records() {
        // Half an update must not be applied.
        let fate = rows.fates[record.clone()].iter().find(|fate| **fate != Fate::Keep);
        let mut position =
            || positions.get_or_insert_with(|| rows.origin.positions())[record.start];
        let error = |problem: &Problem, position: u64, advice: &str| {
            let place = format!("{input}, {} {position}", rows.origin.unit());
            Some(Error::invalid(problem.at(place) + advice))
        };
        match (fate.unwrap_or(&Fate::Keep), &mut rejects) {
            (Fate::Keep, _) => verdict.kept[record.clone()].fill(true),
            (Fate::Replayed, _) => verdict.skipped.replayed += 1,
            (Fate::Empty, _) => verdict.skipped.empty += 1,
            (Fate::Foreign, _) => verdict.skipped.foreign += 1,
            (Fate::Truncate, _) => {
                verdict.error = error(&Problem::of_row(TRUNCATE), position(), "")
            }
            (Fate::Fatal(problem), _) => verdict.error = error(problem, position(), ""),
            (Fate::Bad(problem), _) if may_change_a_row(rows, record.start) => {
                let advice = ". What may update or delete a row cannot be set aside, as that row \
                              would stay as it is";
                verdict.error = error(problem, position(), advice);
            }
            (Fate::Bad(problem), None) => {
                let advice = ". To set bad rows aside and go on, pass --rejects FILE";
                verdict.error = error(problem, position(), advice);
            }
            (Fate::Bad(problem), Some(rejects)) => {
                let entry = json!({
                    "file": input.to_string(),
                    rows.origin.unit(): position(),
                    "column": problem.column,
                    "value": problem.value,
                    "reason": problem.reason,
                    "record": rows.origin.record(record.start)?,
                });
                rejects.write(|file| writeln!(file, "{entry}"))?;
                verdict.skipped.rejected += 1;
            }
        }
        if verdict.error.is_some() {
            break;
        }
        verdict.passed = record.end;
    }
    // They must be out before the table moves past their offsets.
    rejects.map_or(Ok(()), |rejects| rejects.write(Write::flush))?;
    Ok(verdict)
}

/// Whether it is a change event, and not known to be an insert.
fn may_change_a_row(rows: &Rows, row: usize) -> bool {
    rows.kind(row) != RowKind::Insert || rows.layouts.get(row).is_some_and(Option::is_none)
}
