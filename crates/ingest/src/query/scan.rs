//! Gives the values of a file's columns, each in the type that is asked for.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use headwater_base::{Error, Result};
use itertools::Itertools;
use tokio::sync::mpsc::Receiver;

use super::{TextFiles, at_line, check_records, explained, with_flags_explained};
use crate::convert::{Converted, Converter, Flaw, Misfit, Spelling, Zone};
use crate::reader::{Spellings, Witness, each_piece, on_thread, stopped};
use crate::rows::{Problem, Rows};
use crate::schema::{Column, Target, ValueType};
use crate::source::{Input, Source};

/// A column to read, and the type to give it.
#[derive(Debug, Clone)]
pub struct Conversion {
    /// Its position among the files' columns.
    pub column: usize,
    pub value_type: ValueType,
    /// Where the times with no offset are, if not in UTC.
    pub zone: Option<Zone>,
}

impl Conversion {
    pub fn new(column: usize, value_type: ValueType) -> Self {
        Self { column, value_type, zone: None }
    }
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

/// A field of the rows at hand, converted as far as could be done with no other rows in view.
struct Draft {
    field: usize,
    /// Under the field's name, by which its spelling is kept.
    column: Column,
    converter: Converter,
    converted: Converted,
}

impl TextFiles {
    /// Starts reading a file with these `columns`. Dropping the channel stops it.
    pub fn scan(
        self,
        input: Input,
        columns: Vec<Column>,
        conversions: Vec<Conversion>,
        threads: usize,
    ) -> Result<Receiver<Result<Part>>> {
        on_thread(move |sender| {
            let mut send = |part| sender.blocking_send(Ok(part)).map_err(|_| stopped());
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
        let prepare = |rows: Rows, _: &Target, spellings: Spellings| {
            check_records(&rows, input)?;
            let sources = self.sources(columns, &rows).map_err(|p| Error::invalid(p.at(input)))?;
            let draft = |conversion: &Conversion| {
                let field = sources[conversion.column]?;
                Some(self.draft(&rows, field, conversion, &spellings))
            };
            let drafts: Vec<_> = conversions.iter().map(|c| draft(c).transpose()).try_collect()?;
            // All columns are witnesses, so that a value does not depend on which are asked for.
            let in_file = columns.iter().zip(sources).filter_map(|(column, field)| {
                Some(Column::new(&rows.fields[field?].name, column.value_type.clone()))
            });
            Ok((in_file.collect_vec(), drafts, rows))
        };

        let mut target = Target::as_written();
        target.is_all_text = columns.iter().all(|column| column.value_type.arrow.is_string());
        let (target, mut source) = (Arc::new(target), Source::open(input, &self.options)?);
        let mut spellings = Spellings::new(&self.options);
        each_piece(
            &mut source,
            || Arc::clone(&target),
            threads,
            &mut spellings,
            prepare,
            |done, source, spellings| {
                let (in_file, drafts, rows) = done;
                let witness = Witness { rows: &rows, source, target: &target, columns: &in_file };
                let finish = |(draft, conversion): (Option<Draft>, &Conversion)| match draft {
                    Some(draft) => self.finish(draft, conversion, &witness, spellings),
                    None => Ok(PartColumn {
                        array: new_null_array(&conversion.value_type.arrow, rows.len()),
                        problems: Vec::new(),
                    }),
                };
                let columns = drafts.into_iter().zip(conversions).map(finish).try_collect()?;
                emit(Part { rows: rows.len(), columns })
            },
        )
    }

    fn converter(&self, conversion: &Conversion, spelling: Spelling) -> Converter {
        let spelling = Spelling { zone: conversion.zone, rounds: true, ..spelling };
        Converter { spelling, drops_unknown: self.is_declared }
    }

    fn draft(
        &self,
        rows: &Rows,
        field: usize,
        conversion: &Conversion,
        spellings: &Spellings,
    ) -> Result<Draft> {
        let column = Column::new(&rows.fields[field].name, conversion.value_type.clone());
        let converter = self.converter(conversion, spellings.of(&column));
        let converted = converter.convert(&rows.fields[field].values, &column.value_type)?;
        Ok(Draft { field, column, converter, converted })
    }

    fn finish(
        &self,
        mut draft: Draft,
        conversion: &Conversion,
        witness: &Witness,
        spellings: &mut Spellings,
    ) -> Result<PartColumn> {
        let rows = witness.rows;
        let is_current = |draft: &Draft, spellings: &Spellings| {
            draft.converter == self.converter(conversion, spellings.of(&draft.column))
        };
        if !is_current(&draft, spellings) {
            draft = self.draft(rows, draft.field, conversion, spellings)?;
        }
        if draft.converted.flaws.iter().any(|flaw| flaw.misfit == Misfit::Ambiguous)
            && spellings.settle(&draft.column, witness)?
        {
            draft = self.draft(rows, draft.field, conversion, spellings)?;
        }

        let Draft { column, converted: Converted { array, flaws }, .. } = draft;
        let lines = if flaws.is_empty() { Vec::new() } else { rows.origin.positions() };
        let problem = |flaw: Flaw| {
            let reason = flaw.misfit.explain(&column.value_type);
            let problem = Problem::of_value(&column.name, &flaw.value, reason);
            let message = at_line(&problem, witness.source.input(), lines[flaw.row]);
            (flaw.row, with_flags_explained(message))
        };
        Ok(PartColumn { array, problems: flaws.into_iter().map(problem).collect() })
    }
}
