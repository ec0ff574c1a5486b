//! Statements of Delta Lake and Spark that stand for a procedure or a query of a system table.

use datafusion::common::TableReference;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::parser::Parser as SqlParser;
use datafusion::sql::sqlparser::tokenizer::Token;
use headwater_base::quote;
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::statement::{Call, Statement};
use super::tokens::Parser;

impl Parser<'_> {
    pub(super) fn shorthand(&mut self, database: &str) -> Result<Option<Statement>> {
        if self.keywords(&[OPTIMIZE]) {
            return self.optimize().map(|call| Some(Statement::Call(call)));
        }
        if self.keywords(&[VACUUM]) {
            return self.vacuum(database).map(|call| Some(Statement::Call(call)));
        }
        // A table may be called `history` too.
        let names_table = matches!(self.inner.parser.peek_nth_token_ref(2).token, Token::Word(_));
        let query = if self.keywords(&[SHOW, PARTITIONS]) {
            format!("SELECT partition FROM {} ORDER BY 1", self.system_table("partitions")?)
        } else if names_table
            && (self.keywords(&[DESCRIBE, HISTORY]) || self.keywords(&[DESC, HISTORY]))
        {
            let table = self.system_table("history")?;
            let limit = self.keywords(&[LIMIT]).then(|| self.inner.parser.parse_literal_uint());
            let limit = limit.transpose()?.map_or("ALL".to_owned(), |rows| rows.to_string());
            format!("SELECT * FROM {table} ORDER BY snapshot_id DESC LIMIT {limit}")
        } else if names_table
            && (self.keywords(&[DESCRIBE, TABLE]) || self.keywords(&[DESC, TABLE]))
        {
            format!("DESCRIBE {}", quoted(&self.table_name()?))
        } else {
            return Ok(None);
        };
        generated(&query).map(|query| Some(Statement::DataFusion(query)))
    }

    /// `OPTIMIZE [TABLE] t [WHERE …] [ZORDER BY (…)]`.
    fn optimize(&mut self) -> Result<Call> {
        self.keywords(&[TABLE]);
        let mut arguments = vec![("table", self.table_name()?.to_quoted_string())];
        if self.keywords(&[WHERE]) {
            arguments.push(("where", self.text_of(Self::expression)?));
        }
        if self.keywords(&[ZORDER, BY]) {
            let columns = match self.inner.parser.peek_token_ref().token {
                Token::LParen => self.parenthesized(Self::identifier)?,
                _ => self.list(Self::identifier)?,
            };
            arguments
                .extend([("order_strategy", "zorder".into()), ("order_by", columns.join(","))]);
        }
        Ok(call("compact", arguments))
    }

    /// `VACUUM [ANALYZE] [t]`.
    fn vacuum(&mut self, database: &str) -> Result<Call> {
        if self.keywords(&[FULL]) {
            return Err(Error::unsupported(
                "VACUUM FULL is not supported: use OPTIMIZE, and then VACUUM",
            ));
        }
        self.keywords(&[ANALYZE]);
        let table = match self.inner.parser.peek_token_ref().token {
            Token::Word(_) => self.table_name()?.to_quoted_string(),
            _ => format!("{database}.*"),
        };
        if matches!(self.inner.parser.peek_token_ref().token, Token::Word(_)) {
            return Err(Error::unsupported(
                "VACUUM takes only a table, and keeps what its options retain: for anything else, \
                 CALL expire_snapshots or remove_orphan_files",
            ));
        }
        Ok(call("vacuum", vec![("table", table)]))
    }

    fn system_table(&mut self, system: &str) -> Result<String> {
        let mut parts = self.table_name()?.to_vec();
        parts.last_mut().into_iter().for_each(|table| *table += &format!("${system}"));
        Ok(parts.iter().map(|part| quote::quoted(part)).join("."))
    }
}

fn call(procedure: &str, arguments: Vec<(&str, String)>) -> Call {
    let named = |(name, text): (&str, _)| {
        (Some(name.to_owned()), ast::Expr::value(ast::Value::SingleQuotedString(text)))
    };
    Call { procedure: procedure.to_owned(), arguments: arguments.into_iter().map(named).collect() }
}

/// A name for SQL that we write.
pub fn quoted(name: &TableReference) -> String {
    name.to_vec().iter().map(|part| quote::quoted(part)).join(".")
}

/// Parses SQL that we have written.
pub fn generated(sql: &str) -> Result<DataFusionStatement> {
    let statement = SqlParser::new(&GenericDialect).try_with_sql(sql)?.parse_statement()?;
    Ok(DataFusionStatement::Statement(statement.into()))
}
