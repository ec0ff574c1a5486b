//! Detects how a column writes its dates or numbers, when a value could mean two things.
//!
//! The column's other values decide: those at hand, or else those in the rest of the file. A stream
//! cannot be read ahead, so there only the values at hand count.

use std::collections::{HashMap, HashSet};

use headwater_base::Result;

use crate::convert::{BadCell, Converted, Converter, Mismatch, Moment, Notation, Numeral};
use crate::decode::{self, Input};
use crate::rows::{Field, Kind, Rows};
use crate::schema::{Column, Target, ValueType};
use crate::{DateOrder, DecimalMark, Options};

/// The notation of each column of one input.
#[derive(Clone)]
pub struct Notations {
    given: Notation,
    detected: HashMap<String, Notation>,
    /// The columns whose numbers, or dates, nothing decides. The file is searched once for each.
    undecided: HashSet<(String, bool)>,
}

/// A conversion that was done ahead of its turn, by what was known of its notation then.
pub struct Draft {
    at: usize,
    /// The field's name, and the type that it was given.
    pub column: Column,
    converter: Converter,
    pub converted: Converted,
}

impl Notations {
    pub fn new(options: &Options) -> Self {
        let (mark, order, epoch) = (options.decimal_mark, options.date_order, options.epoch_unit);
        let given = Notation { mark, order, epoch, ..Notation::default() };
        Self { given, detected: HashMap::new(), undecided: HashSet::new() }
    }

    pub fn of(&self, column: &str) -> Notation {
        self.detected.get(column).copied().unwrap_or(self.given)
    }

    /// Converts the field at `at` as `base` does, in its own notation.
    pub fn draft(&self, rows: &Rows, at: usize, to: &ValueType, base: Converter) -> Result<Draft> {
        let Field { name, values, .. } = &rows.fields[at];
        let (column, converter) = (Column::new(name, to.clone()), self.converter(name, base));
        Ok(Draft { at, column, converter, converted: converter.convert(values, to)? })
    }

    fn converter(&self, name: &str, base: Converter) -> Converter {
        let Notation { zone, rounds, .. } = base.notation;
        Converter { notation: Notation { zone, rounds, ..self.of(name) }, ..base }
    }

    /// Converts again if more is known by now, or if the evidence decides an ambiguous value.
    pub fn finish(&mut self, mut draft: Draft, evidence: &Evidence) -> Result<Draft> {
        let rows = evidence.rows;
        let is_ambiguous = |c: &BadCell| c.mismatch == Mismatch::Ambiguous && rows.is_kept(c.row);
        if draft.converter != self.converter(&draft.column.name, draft.converter) {
            draft = self.draft(rows, draft.at, &draft.column.value_type, draft.converter)?;
        }
        if draft.converted.bad_cells.iter().any(is_ambiguous)
            && self.detect(&draft.column, evidence)?
        {
            draft = self.draft(rows, draft.at, &draft.column.value_type, draft.converter)?;
        }
        Ok(draft)
    }

    /// Decides what the column's type needs, and says whether the input allowed it.
    fn detect(&mut self, column: &Column, evidence: &Evidence) -> Result<bool> {
        let (name, is_numeric) = (&column.name, column.value_type.arrow.is_numeric());
        if self.undecided.contains(&(name.clone(), is_numeric)) {
            return Ok(false);
        }
        let mut notation = self.of(name);
        if is_numeric {
            notation.mark = evidence.decimal_mark(name)?;
        } else {
            let reads = |text: &str, order| Moment::read_in(text, order).is_some();
            let choices = [DateOrder::Dmy, DateOrder::Mdy];
            let votes = Votes { choices, reads, seen: [false; 2] };
            notation.order = evidence.poll_ahead(votes, &[name])?;
        }
        let is_decided = notation != self.of(name);
        self.detected.insert(name.clone(), notation);
        self.undecided.extend((!is_decided).then(|| (name.clone(), is_numeric)));
        Ok(is_decided)
    }
}

/// All that can tell of a notation.
pub struct Evidence<'a> {
    pub rows: &'a Rows,
    /// The columns of the fields in `rows`.
    pub columns: &'a [Column],
    pub target: &'a Target,
    pub input: &'a Input,
    pub suggests_decimal_comma: bool,
}

impl Evidence<'_> {
    fn decimal_mark(&self, name: &str) -> Result<Option<DecimalMark>> {
        let reads = |text: &str, mark| Numeral::read(text, Some(mark)).is_ok();
        let choices = [DecimalMark::Point, DecimalMark::Comma];
        let mut votes = Votes { choices, reads, seen: [false; 2] };
        if votes.poll(self.rows, &[name])? {
            return Ok(votes.winner());
        }
        // One program wrote the file, so its other numbers tell too.
        let numeric =
            self.columns.iter().filter(|c| c.value_type.arrow.is_numeric() || c.name == name);
        let names: Vec<_> = numeric.map(|column| column.name.as_str()).collect();
        if !votes.poll(self.rows, &names)? && !self.suggests_commas(name)? {
            return Ok(Some(DecimalMark::Point));
        }
        self.poll_ahead(votes, &names)
    }

    /// Whether anything speaks against reading `1.234` as programs do.
    fn suggests_commas(&self, name: &str) -> Result<bool> {
        let cells = self.rows.position(name).map(|at| self.rows.fields[at].values.cells());
        let cells = cells.transpose()?;
        let has_comma = cells.is_some_and(|cells| cells.iter().any(|cell| cell.text.contains(',')));
        Ok(has_comma || self.suggests_decimal_comma)
    }

    /// Polls the rows at hand, and then the whole file until there is a vote.
    fn poll_ahead<T: Copy>(&self, mut votes: Votes<T>, names: &[&str]) -> Result<Option<T>> {
        if !votes.poll(self.rows, names)? && !self.input.is_stream() {
            let mut file = decode::open(&self.input.again(), self.target)?;
            while let Some(rows) = file.next(self.target)?
                && !votes.poll(&rows, names)?
            {}
        }
        Ok(votes.winner())
    }
}

/// A value that can be read in only one of two ways is a vote for that one.
struct Votes<Choice> {
    choices: [Choice; 2],
    reads: fn(&str, Choice) -> bool,
    seen: [bool; 2],
}

impl<Choice: Copy> Votes<Choice> {
    /// Takes the votes of these fields, and says whether there are any by now.
    fn poll(&mut self, rows: &Rows, names: &[&str]) -> Result<bool> {
        for at in names.iter().filter_map(|name| rows.position(name)) {
            let cells = rows.fields[at].values.cells()?;
            for cell in cells.iter().filter(|cell| matches!(cell.kind, Kind::Text | Kind::String)) {
                let [a, b] = self.choices.map(|choice| (self.reads)(cell.text.trim(), choice));
                self.seen[usize::from(b)] |= a != b;
            }
        }
        Ok(self.seen.contains(&true))
    }

    /// The choice that all votes went to. Where values disagree, the others cannot be trusted.
    fn winner(&self) -> Option<Choice> {
        (self.seen[0] != self.seen[1]).then(|| self.choices[usize::from(self.seen[1])])
    }
}
