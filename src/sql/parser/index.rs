//! `CREATE INDEX` and `DROP INDEX`.

use datafusion::sql::sqlparser::keywords::Keyword::{self, ON, USING};
use headwater_base::{Error, Result};

use super::statement::IndexStatement;
use super::tokens::Parser;

impl Parser<'_> {
    pub(super) fn index(&mut self, condition: &[Keyword]) -> Result<IndexStatement> {
        let is_conditional = self.keywords(condition);
        // Other databases want a name, so one may be given. It is not kept.
        if !self.keywords(&[ON]) && (self.identifier().is_err() || !self.keywords(&[ON])) {
            return Err(Error::invalid("an index is known by its column: write ON table (column)"));
        }
        let table = self.table_name()?;
        if self.keywords(&[USING]) && !self.identifier()?.eq_ignore_ascii_case("btree") {
            return Err(Error::unsupported("the only kind of index is USING btree"));
        }
        match <[String; 1]>::try_from(self.parenthesized(Self::identifier)?) {
            Ok([column]) => Ok(IndexStatement { table, column, is_conditional }),
            Err(_) => Err(Error::unsupported(
                "an index has one column: create one for each, and queries combine them",
            )),
        }
    }
}
