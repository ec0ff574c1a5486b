//! What a run did with each line of its input.

use std::fmt::{self, Display};
use std::ops::AddAssign;

/// What a run did. It displays as `1200 row(s) written, 3 rejected`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The rows that were written. An update with its old row is two.
    pub rows: u64,
    /// All else that the input had.
    pub skipped: Skipped,
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} row(s) written{}", self.rows, self.skipped.listed())
    }
}

/// How much of the input gave no row, by its reason.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// The table has their offsets.
    pub replayed: u64,
    /// They went to the file of rejects.
    pub rejected: u64,
    /// Tombstones, and other messages that hold no row.
    pub empty: u64,
    /// Events of tables that were not asked for.
    pub foreign: u64,
    /// Lines above the header.
    pub titles: u64,
    /// Headers after the first, where files were joined.
    pub headers: u64,
    /// Empty lines, and lines of only empty fields.
    pub blank: u64,
    /// Comments and code fences.
    pub comments: u64,
    /// Values of a data frame's index, which only number their rows.
    pub row_numbers: u64,
}

impl AddAssign for Skipped {
    fn add_assign(&mut self, more: Self) {
        self.replayed += more.replayed;
        self.rejected += more.rejected;
        self.empty += more.empty;
        self.foreign += more.foreign;
        self.titles += more.titles;
        self.headers += more.headers;
        self.blank += more.blank;
        self.comments += more.comments;
        self.row_numbers += more.row_numbers;
    }
}

impl Skipped {
    /// The counts that are not zero, each after a comma.
    pub(crate) fn listed(&self) -> String {
        let counts = [
            (self.replayed, "already in the table"),
            (self.rejected, "rejected"),
            (self.empty, "without a row"),
            (self.foreign, "of other tables"),
            (self.titles, "line(s) above the header skipped"),
            (self.headers, "repeated header(s) skipped"),
            (self.blank, "empty line(s) skipped"),
            (self.comments, "comment(s) skipped"),
            (self.row_numbers, "unnamed row number(s) dropped"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        counts.map(|(count, what)| format!(", {count} {what}")).collect()
    }
}
