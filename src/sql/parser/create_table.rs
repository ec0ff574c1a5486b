//! `CREATE TABLE`, with its clauses in any order.

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Parser;
use crate::error::{Error, Result};
use crate::format::DataField;
use crate::metadata::Options;

pub struct CreateTable {
    pub name: TableReference,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    pub primary_key: Vec<String>,
    pub partition_keys: Vec<String>,
    pub options: Options,
    pub comment: Option<String>,
    pub query: Option<Box<ast::Query>>,
}

pub struct ColumnDefinition {
    pub field: DataField,
    pub default: Option<ast::Expr>,
    pub is_primary_key: bool,
}

impl Parser<'_> {
    pub(super) fn create_table(&mut self) -> Result<CreateTable> {
        let mut table = CreateTable {
            if_not_exists: self.keywords(&[IF, NOT, EXISTS]),
            name: self.table_name()?,
            columns: Vec::new(),
            primary_key: Vec::new(),
            partition_keys: Vec::new(),
            options: Options::default(),
            comment: None,
            query: None,
        };
        if self.inner.parser.peek_token_ref().token == Token::LParen {
            self.parenthesized(|parser| parser.table_element(&mut table))?;
        }
        loop {
            if self.keywords(&[PARTITIONED, BY]) {
                table.partition_keys.extend(self.parenthesized(Self::identifier)?);
            } else if self.keywords(&[WITH])
                || self.keywords(&[TBLPROPERTIES])
                || self.keywords(&[OPTIONS])
            {
                self.options(&mut table.options)?;
            } else if self.keywords(&[COMMENT]) {
                table.comment = Some(self.inner.parser.parse_literal_string()?);
            } else if self.keywords(&[PRIMARY, KEY]) {
                set_key(&mut table, self.key_columns()?)?;
            } else if self.keywords(&[USING]) {
                if !self.identifier()?.eq_ignore_ascii_case("paimon") {
                    return Err(Error::unsupported("USING takes only 'paimon'"));
                }
            } else {
                table.query =
                    self.keywords(&[AS]).then(|| self.inner.parser.parse_query()).transpose()?;
                return Ok(table);
            }
        }
    }

    fn table_element(&mut self, table: &mut CreateTable) -> Result<()> {
        if self.keywords(&[CONSTRAINT]) {
            self.identifier()?;
            self.inner.parser.expect_keywords(&[PRIMARY, KEY])?;
        } else if !self.keywords(&[PRIMARY, KEY]) {
            let column = self.column_definition()?;
            if column.is_primary_key {
                set_key(table, vec![column.field.name.clone()])?;
            }
            table.columns.push(column);
            return Ok(());
        }
        set_key(table, self.key_columns()?)
    }

    pub(super) fn column_definition(&mut self) -> Result<ColumnDefinition> {
        let name = self.identifier()?;
        let data_type =
            self.data_type().map_err(|error| error.context(format_args!("column '{name}'")))?;
        let mut column = ColumnDefinition {
            field: DataField::new(0, name, data_type),
            default: None,
            is_primary_key: false,
        };
        loop {
            if self.keywords(&[NOT, NULL]) {
                column.field.data_type.nullable = false;
            } else if self.keywords(&[DEFAULT]) {
                // Above comparisons, or `DEFAULT 0 NOT NULL` would be one expression.
                let precedence = datafusion::sql::sqlparser::dialect::Dialect::prec_value(
                    &datafusion::sql::sqlparser::dialect::GenericDialect,
                    datafusion::sql::sqlparser::dialect::Precedence::Eq,
                );
                column.default = Some(self.inner.parser.parse_subexpr(precedence)?);
            } else if self.keywords(&[COMMENT]) {
                column.field.description = Some(self.inner.parser.parse_literal_string()?);
            } else if self.keywords(&[PRIMARY, KEY]) {
                self.keywords(&[NOT, ENFORCED]);
                column.is_primary_key = true;
            } else if !self.keywords(&[NULL]) {
                return Ok(column);
            }
        }
    }

    fn key_columns(&mut self) -> Result<Vec<String>> {
        let columns = self.parenthesized(Self::identifier)?;
        self.keywords(&[NOT, ENFORCED]);
        Ok(columns)
    }

    /// `('key' = 'value', …)`, added to `options`.
    pub(super) fn options(&mut self, options: &mut Options) -> Result<()> {
        let pairs = self.parenthesized(|parser| {
            let key = parser.option_text()?;
            parser.eat(&Token::Eq);
            Ok((key, parser.option_text()?))
        });
        for (key, value) in pairs? {
            if options.get(&key).is_some_and(|earlier| earlier != value) {
                return Err(Error::invalid(format!("option '{key}' is given twice: keep one")));
            }
            options.set(key, value);
        }
        Ok(())
    }

    /// A string, or a bare word or number.
    pub(super) fn option_text(&mut self) -> Result<String> {
        let sign = if self.eat(&Token::Minus) { "-" } else { "" };
        let next = self.inner.parser.next_token();
        match next.token {
            Token::SingleQuotedString(text)
            | Token::DoubleQuotedString(text)
            | Token::Number(text, _) => Ok(format!("{sign}{text}")),
            Token::Word(word) => Ok(format!("{sign}{}", word.value)),
            _ => {
                Ok(self.inner.parser.expected("an option in quotes, as in 'bucket' = '4'", next)?)
            }
        }
    }
}

fn set_key(table: &mut CreateTable, columns: Vec<String>) -> Result<()> {
    if !table.primary_key.is_empty() || columns.is_empty() {
        return Err(Error::invalid(
            "a table has one PRIMARY KEY: list its columns in PRIMARY KEY (a, b)",
        ));
    }
    table.primary_key = columns;
    Ok(())
}
