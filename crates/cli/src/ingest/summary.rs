//! What a run did with each line of its input.

use std::fmt::{self, Display};

use headwater_ingest::Skipped;

#[derive(Debug, Default)]
pub struct Summary {
    pub rows: usize,
    pub skipped: Skipped,
    pub seconds: f64,
}

impl Summary {
    /// What gave no row, each part after a comma.
    pub fn rest(&self) -> String {
        let skipped = self.skipped;
        let counts = [
            (skipped.replayed, "already in the table"),
            (skipped.rejected, "rejected"),
            (skipped.empty, "without a row"),
            (skipped.foreign, "of other tables"),
            (skipped.titles, "line(s) above the header skipped"),
            (skipped.headers, "repeated header(s) skipped"),
            (skipped.blank, "empty line(s) skipped"),
            (skipped.comments, "comment(s) skipped"),
            (skipped.row_numbers, "unnamed row number(s) dropped"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        counts.map(|(count, what)| format!(", {count} {what}")).collect()
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, seconds, .. } = self;
        write!(f, "{rows} row(s) written{}.\nElapsed {seconds:.3} seconds.", self.rest())
    }
}
