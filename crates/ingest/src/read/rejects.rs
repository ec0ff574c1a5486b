//! What becomes of bad rows: the first stops the run, or all go to the `--rejects` file.

use std::cell::LazyCell;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::RowKind;
use serde_json::json;

use crate::decode::Input;
use crate::rows::{Change, Place, Rows, Status};
use crate::{Offset, Options, Problem, Skipped, Source, file_error};

const TRUNCATE: &str = "the source table was truncated here, which ingest does not do. \
                        Run TRUNCATE on the table, and go on from this event";
const MAY_REJECT: &str = "To set bad rows aside and go on, pass --rejects FILE";
const MAY_NOT_REJECT: &str =
    "What may update or delete a row cannot be set aside, as that row would stay as it is";

/// A file with a JSON object on each line for each bad record.
pub struct Rejects {
    path: PathBuf,
    file: BufWriter<File>,
}

impl Rejects {
    pub fn open(options: &Options, sources: &[Arc<dyn Source>]) -> Result<Option<Self>> {
        let Some(path) = options.rejects.clone() else { return Ok(None) };
        let mut inputs = sources.iter().filter_map(|source| fs::canonicalize(source.path()?).ok());
        if fs::canonicalize(&path).is_ok_and(|real| inputs.any(|input| input == real)) {
            let message = format!("--rejects {} is also an input", path.display());
            return Err(Error::invalid(message).advise("Name another file"));
        }
        // A replay skips what earlier runs set aside, so their lines must stay.
        let resumes = options.offsets_name().is_some();
        let file =
            File::options().create(true).write(true).append(resumes).truncate(!resumes).open(&path);
        let file = file.map_err(|cause| file_error("write", path.display(), &cause))?;
        Ok(Some(Self { path, file: BufWriter::new(file) }))
    }

    fn add(&mut self, input: &Input, at: &Place, problem: &Problem, record: &str) -> Result<()> {
        let (unit, position) = match at {
            Place::Line(line) => ("line", json!(line)),
            Place::Row(row) => ("row", json!(row)),
            Place::Message(Offset { key, value }) => ("offset", json!({&**key: value})),
        };
        let Problem { column, value, reason } = problem;
        let entry = json!({
            "file": input.to_string(), unit: position,
            "column": column, "value": value, "reason": reason, "record": record,
        });
        self.write(|file| writeln!(file, "{entry}"))
    }

    fn write(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
        write(&mut self.file).map_err(|cause| file_error("write", self.path.display(), &cause))
    }
}

/// Which rows go on to the table.
#[derive(Default)]
pub struct Selection {
    pub kept: Vec<bool>,
    /// How many rows come before the error: all, if there is none.
    pub passed: usize,
    pub skipped: Skipped,
    pub error: Option<Error>,
}

pub fn select(rows: &Rows, input: &Input, mut rejects: Option<&mut Rejects>) -> Result<Selection> {
    let mut selection = Selection { kept: vec![false; rows.len()], ..Selection::default() };
    let (Selection { kept, passed, skipped, error }, places) =
        (&mut selection, LazyCell::new(|| rows.origin.places()));
    for record in rows.records() {
        // Half an update must not be applied.
        let status = rows.statuses[record.clone()].iter().find(|status| **status != Status::Keep);
        let row = record.start;
        let failure = |problem: &Problem| input.error_at(&places[row], problem);
        let bad_row = |problem, advice| Some(failure(problem).advise(advice).into_constraint());
        match (status.unwrap_or(&Status::Keep), &mut rejects) {
            (Status::Keep, _) => kept[record.clone()].fill(true),
            (Status::Replayed, _) => skipped.replayed += 1,
            (Status::Empty, _) => skipped.empty += 1,
            (Status::Foreign, _) => skipped.foreign += 1,
            (Status::Truncate, _) => *error = Some(failure(&Problem::of_row(TRUNCATE))),
            (Status::Fatal(problem), _) => *error = Some(failure(problem)),
            (Status::Bad(problem), _) if rows.changes.get(row).is_some_and(may_change_a_row) => {
                *error = bad_row(problem, MAY_NOT_REJECT);
            }
            (Status::Bad(problem), None) => *error = bad_row(problem, MAY_REJECT),
            (Status::Bad(problem), Some(rejects)) => {
                rejects.add(input, &places[row], problem, &rows.origin.record(row)?)?;
                skipped.rejected += 1;
            }
        }
        if error.is_some() {
            break;
        }
        *passed = record.end;
    }
    // They must be out before the table moves past their offsets.
    rejects.map_or(Ok(()), |rejects| rejects.write(Write::flush))?;
    Ok(selection)
}

/// An event that could not be read is not known to be an insert.
fn may_change_a_row(change: &Change) -> bool {
    change.kind != RowKind::Insert || change.layout.is_none()
}
