//! Gives the values of a file's columns, each in the type that is asked for.

use std::cell::LazyCell;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use headwater_base::Result;
use itertools::Itertools;
use tokio::sync::mpsc::Receiver;

use super::{TextFiles, check_records, explained};
use crate::Source;
use crate::convert::{BadCell, Converter, Notation, Zone};
use crate::decode::Input;
use crate::read::threads::{abandoned, on_thread};
use crate::read::{Draft, Notations, Pass};
use crate::rows::Rows;
use crate::schema::{Column, Target, ValueType};

/// A column to read, and the type to give it.
#[derive(Debug, Clone)]
pub struct Conversion {
    /// Its position among the files' columns.
    pub column: usize,
    pub value_type: ValueType,
    /// Where the times with no offset are, if not in UTC.
    pub zone: Option<Zone>,
}

/// A run of a file's rows.
#[derive(Debug)]
pub struct Part {
    pub rows: usize,
    /// One for each conversion.
    pub columns: Vec<PartColumn>,
}

#[derive(Debug)]
pub struct PartColumn {
    pub array: ArrayRef,
    /// The rows whose entries must not be used, each with its error message.
    pub problems: Vec<(usize, String)>,
}

impl TextFiles {
    /// Starts reading a file with these `columns`. Dropping the channel stops it.
    pub fn scan(
        self,
        source: Arc<dyn Source>,
        columns: Vec<Column>,
        conversions: Vec<Conversion>,
        threads: usize,
    ) -> Result<Receiver<Result<Part>>> {
        on_thread(move |sender| {
            let mut send = |part| sender.blocking_send(Ok(part)).map_err(|_| abandoned());
            let input = self.input(source);
            self.read(&input, &columns, &conversions, threads, &mut send).map_err(explained)
        })
    }

    pub(super) fn read(
        &self,
        input: &Input,
        columns: &[Column],
        conversions: &[Conversion],
        threads: usize,
        emit: &mut dyn FnMut(Part) -> Result<()>,
    ) -> Result<()> {
        let prepare = |rows: Rows, _: &Target, notations: &Notations| {
            check_records(&rows, input)?;
            let fields = self.fields_of(columns, &rows).map_err(|problem| input.error(&problem))?;
            let draft = |Conversion { column, value_type, zone }: &Conversion| {
                let notation = Notation { zone: *zone, rounds: true, ..Notation::default() };
                let base = Converter { notation, drops_unknown: self.is_declared };
                fields[*column].map(|at| notations.draft(&rows, at, value_type, base)).transpose()
            };
            let drafts: Vec<_> = conversions.iter().map(draft).try_collect()?;
            // All columns are evidence, so that a value does not depend on which are asked for.
            let in_file = columns.iter().zip(&fields).filter_map(|(column, at)| {
                Some(Column::new(&rows.fields[(*at)?].name, column.value_type.clone()))
            });
            Ok((in_file.collect_vec(), drafts, rows))
        };

        let mut target = Target::as_written(Arc::clone(&input.options));
        target.is_all_text = columns.iter().all(|column| column.value_type.arrow.is_string());
        let mut pass = Pass::open(input, &target)?;
        pass.each_piece(Arc::new(target), threads, prepare, |(all, drafts, rows), pass, target| {
            let finish = |(draft, conversion): (Option<Draft>, &Conversion)| {
                let Some(draft) = draft else {
                    let array = new_null_array(&conversion.value_type.arrow, rows.len());
                    return Ok(PartColumn { array, problems: Vec::new() });
                };
                Ok(column_of(pass.finish(draft, &rows, target, &all)?, &rows, input))
            };
            let columns = drafts.into_iter().zip(conversions).map(finish);
            emit(Part { rows: rows.len(), columns: columns.collect::<Result<_>>()? })
        })
    }
}

fn column_of(Draft { column, converted, .. }: Draft, rows: &Rows, input: &Input) -> PartColumn {
    let places = LazyCell::new(|| rows.origin.places());
    let error = |bad: &BadCell| explained(input.error_at(&places[bad.row], &bad.problem(&column)));
    let problems = converted.bad_cells.iter().map(|bad| (bad.row, error(bad).to_string()));
    PartColumn { problems: problems.collect(), array: converted.array }
}
