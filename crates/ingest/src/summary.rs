//! What a run did with each line of its input.

use std::ops::AddAssign;

/// What a run did. It displays as `1200 row(s) written, 3 rejected`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, derive_more::Display)]
#[non_exhaustive]
#[display("{rows} row(s) written{}", skipped.listed())]
pub struct Summary {
    /// The rows that were written. An update with its old row is two.
    pub rows: u64,
    /// All else that the input had.
    pub skipped: Skipped,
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

impl Skipped {
    fn counts(&mut self) -> [(&mut u64, &'static str); 9] {
        [
            (&mut self.replayed, "already in the table"),
            (&mut self.rejected, "rejected"),
            (&mut self.empty, "without a row"),
            (&mut self.foreign, "of other tables"),
            (&mut self.titles, "line(s) above the header skipped"),
            (&mut self.headers, "repeated header(s) skipped"),
            (&mut self.blank, "empty line(s) skipped"),
            (&mut self.comments, "comment(s) skipped"),
            (&mut self.row_numbers, "unnamed row number(s) dropped"),
        ]
    }

    /// The counts that are not zero, each after a comma.
    pub(crate) fn listed(mut self) -> String {
        let counts = self.counts().into_iter().filter(|(count, _)| **count > 0);
        counts.map(|(count, what)| format!(", {count} {what}")).collect()
    }
}

impl AddAssign for Skipped {
    fn add_assign(&mut self, mut more: Self) {
        self.counts().into_iter().zip(more.counts()).for_each(|(sum, more)| *sum.0 += *more.0);
    }
}
