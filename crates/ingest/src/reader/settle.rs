//! Decides how a column writes its dates or numbers, when a value could mean two things.
//!
//! The column's other values decide: those at hand, or else those in the rest of the file. A pipe
//! cannot be read ahead, so there only the values at hand count.

use std::collections::{HashMap, HashSet};

use headwater_base::Result;

use crate::Options;
use crate::convert::{DecimalMark, Spelling, Votes};
use crate::rows::Rows;
use crate::schema::{Column, Target};
use crate::source::Source;

/// The spelling of each column of one input.
#[derive(Clone)]
pub struct Spellings {
    given: Spelling,
    settled: HashMap<String, Spelling>,
    /// The columns whose numbers, or dates, nothing decides. The file is searched once for each.
    undecided: HashSet<(String, bool)>,
}

impl Spellings {
    pub fn new(options: &Options) -> Self {
        Self { given: Spelling::given(options), settled: HashMap::new(), undecided: HashSet::new() }
    }

    pub fn of(&self, column: &Column) -> Spelling {
        self.settled.get(&column.name).copied().unwrap_or(self.given)
    }

    /// Settles what the column's type needs, and says whether the input allowed it.
    pub fn settle(&mut self, column: &Column, witness: &Witness) -> Result<bool> {
        let is_numeric = column.value_type.arrow.is_numeric();
        let question = (column.name.clone(), is_numeric);
        if self.undecided.contains(&question) {
            return Ok(false);
        }
        let mut spelling = self.of(column);
        if is_numeric {
            spelling.mark = witness.decimal_mark(&column.name)?;
        } else {
            let mut votes = Votes::on_order();
            witness.poll_ahead(&mut votes, &[&column.name])?;
            spelling.order = votes.winner();
        }
        let is_settled = spelling != self.of(column);
        self.settled.insert(column.name.clone(), spelling);
        if !is_settled {
            self.undecided.insert(question);
        }
        Ok(is_settled)
    }
}

/// The input, as evidence.
pub struct Witness<'a> {
    pub rows: &'a Rows,
    pub source: &'a Source<'a>,
    pub target: &'a Target,
    /// The columns of the fields in `rows`.
    pub columns: &'a [Column],
}

impl Witness<'_> {
    fn decimal_mark(&self, name: &str) -> Result<Option<DecimalMark>> {
        let mut votes = Votes::on_mark();
        poll(&mut votes, self.rows, &[name])?;
        if !votes.is_empty() {
            return Ok(votes.winner());
        }
        // One program wrote the file, so its other numbers tell too.
        let numeric =
            self.columns.iter().filter(|c| c.value_type.arrow.is_numeric() || c.name == name);
        let names: Vec<_> = numeric.map(|column| column.name.as_str()).collect();
        poll(&mut votes, self.rows, &names)?;
        if votes.is_empty() && !self.suggests_commas(name)? {
            return Ok(Some(DecimalMark::Point));
        }
        self.poll_ahead(&mut votes, &names)?;
        Ok(votes.winner())
    }

    /// Whether anything speaks against reading `1.234` as programs do.
    fn suggests_commas(&self, name: &str) -> Result<bool> {
        let cells = self.rows.field(name).map(|field| field.values.cells()).transpose()?;
        let has_comma = cells.is_some_and(|cells| cells.iter().any(|cell| cell.text.contains(',')));
        Ok(has_comma || self.source.has_semicolons())
    }

    /// Counts the rows at hand, and then the whole file until there is a vote.
    fn poll_ahead<Choice: Copy>(&self, votes: &mut Votes<Choice>, names: &[&str]) -> Result<()> {
        poll(votes, self.rows, names)?;
        if votes.is_empty()
            && let Some(mut file) = self.source.again()?
        {
            while votes.is_empty()
                && let Some(rows) = file.next(self.target)?
            {
                poll(votes, &rows, names)?;
            }
        }
        Ok(())
    }
}

fn poll<Choice: Copy>(votes: &mut Votes<Choice>, rows: &Rows, names: &[&str]) -> Result<()> {
    for field in names.iter().filter_map(|name| rows.field(name)) {
        votes.count(field.values.cells()?.as_ref());
    }
    Ok(())
}
