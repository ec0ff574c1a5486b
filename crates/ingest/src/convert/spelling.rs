//! The habits of writing on which a value's meaning depends, and how other values settle them.

use super::{Misfit, Moment, Numeral, Zone};
use crate::Options;
use crate::rows::{Cells, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum DateOrder {
    /// 31/01/2024
    #[cfg_attr(feature = "clap", value(alias = "day-first"))]
    Dmy,
    /// 01/31/2024
    #[cfg_attr(feature = "clap", value(alias = "month-first"))]
    Mdy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum EpochUnit {
    S,
    Ms,
    Us,
    Ns,
}

impl EpochUnit {
    /// The power of ten that turns a count of this unit into nanoseconds.
    pub fn shift(self) -> i8 {
        match self {
            Self::S => 9,
            Self::Ms => 6,
            Self::Us => 3,
            Self::Ns => 0,
        }
    }
}

/// How a column's values are written. `None` is not settled.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Spelling {
    pub mark: Option<DecimalMark>,
    pub order: Option<DateOrder>,
    pub epoch: Option<EpochUnit>,
    /// Where the times with no offset are, for a column with a zone. `None` is UTC.
    pub zone: Option<Zone>,
    /// Whether a fraction with more digits than its column keeps is rounded, as SQL does.
    pub rounds: bool,
}

impl Spelling {
    pub fn given(options: &Options) -> Self {
        Self {
            mark: options.decimal_mark,
            order: options.date_order,
            epoch: options.epoch_unit,
            ..Self::default()
        }
    }

    /// A JSON number has a decimal point, whatever the strings beside it have.
    pub fn for_kind(self, kind: Kind) -> Self {
        if kind == Kind::Number { Self { mark: Some(DecimalMark::Point), ..self } } else { self }
    }
}

/// The value of two readings that agree. Even where only one succeeds the value is ambiguous, so
/// that the column is settled once, and one way.
pub(super) fn agreed<T: PartialEq>(readings: [Result<T, Misfit>; 2]) -> Result<T, Misfit> {
    match readings {
        [Ok(first), Ok(second)] if first == second => Ok(first),
        [Err(misfit), Err(_)] => Err(misfit),
        _ => Err(Misfit::Ambiguous),
    }
}

/// Counts the values that can be read in only one of two ways.
#[derive(Debug)]
pub struct Votes<Choice> {
    counts: [(Choice, usize); 2],
    reads: fn(&str, Choice) -> bool,
}

impl Votes<DecimalMark> {
    pub fn on_mark() -> Self {
        Self {
            counts: [(DecimalMark::Point, 0), (DecimalMark::Comma, 0)],
            reads: |text, mark| Numeral::read(text, Some(mark)).is_ok(),
        }
    }
}

impl Votes<DateOrder> {
    pub fn on_order() -> Self {
        Self {
            counts: [(DateOrder::Dmy, 0), (DateOrder::Mdy, 0)],
            reads: |text, order| {
                Moment::read(text, Spelling { order: Some(order), ..Spelling::default() }).is_ok()
            },
        }
    }
}

impl<Choice: Copy> Votes<Choice> {
    pub fn count(&mut self, cells: &Cells) {
        for cell in cells.iter().filter(|cell| matches!(cell.kind, Kind::Text | Kind::String)) {
            match self.counts.map(|(choice, _)| (self.reads)(cell.text.trim(), choice)) {
                [true, false] => self.counts[0].1 += 1,
                [false, true] => self.counts[1].1 += 1,
                _ => {}
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.counts.iter().all(|(_, count)| *count == 0)
    }

    /// The choice that all votes went to. Where values disagree, the others cannot be trusted.
    pub fn winner(&self) -> Option<Choice> {
        match self.counts {
            [(choice, 1..), (_, 0)] | [(_, 0), (choice, 1..)] => Some(choice),
            _ => None,
        }
    }
}
