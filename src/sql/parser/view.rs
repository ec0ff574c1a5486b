//! `CREATE VIEW`, and `COMMENT ON` whatever takes one.

use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::Token;
use headwater_base::{Error, Result};
use headwater_spec::{ColumnPath, SchemaChange};

use super::statement::{AlterAction, AlterTable, CreateView, Creation, Ddl};
use super::tokens::Parser;

impl Parser<'_> {
    pub(super) fn create_view(&mut self, creation: Creation) -> Result<CreateView> {
        let columns = match self.inner.parser.peek_token_ref().token {
            Token::LParen => self.parenthesized(Self::identifier)?,
            _ => Vec::new(),
        };
        let comment = self.keywords(&[COMMENT]).then(|| self.inner.parser.parse_literal_string());
        let comment = comment.transpose()?;
        self.inner.parser.expect_keyword_is(AS)?;
        let query = self.text_of(|parser| Ok(parser.inner.parser.parse_query()?))?;
        Ok(CreateView { creation, columns, comment, query })
    }

    pub(super) fn comment_on(&mut self) -> Result<Ddl> {
        let kind = self.inner.parser.expect_one_of_keywords(&[TABLE, COLUMN, VIEW])?;
        let mut name = self.inner.parser.parse_object_name(false)?;
        let column = (kind == COLUMN).then(|| name.0.pop()).flatten();
        if name.0.is_empty() {
            return Err(Error::invalid("name the column with its table, as in orders.status"));
        }
        let name = object_name_to_table_reference(name, self.names.folds_case)?;
        self.inner.parser.expect_keyword_is(IS)?;
        let text = (!self.keywords(&[NULL])).then(|| self.inner.parser.parse_literal_string());
        let text = text.transpose()?;
        let change = match column.as_ref().and_then(|part| part.as_ident()) {
            _ if kind == VIEW => return Ok(Ddl::CommentOnView(name, text)),
            Some(column) => {
                SchemaChange::SetColumnComment(ColumnPath(vec![self.names.of(column)]), text)
            }
            None => SchemaChange::SetComment(text),
        };
        let actions = vec![AlterAction::Change(change)];
        Ok(Ddl::AlterTable(AlterTable { name, if_exists: false, actions }))
    }
}
