//! `CREATE TABLE`, with its clauses in any order.

use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::{Token, Word};
use headwater_base::{Error, Result};
use headwater_spec::{DataField, Options};

use super::clauses::Clauses;
use super::statement::{Check, ColumnDefinition, CreateTable, Creation};
use super::tokens::Parser;

impl Parser<'_> {
    pub(super) fn create_table(&mut self, creation: Creation) -> Result<CreateTable> {
        let mut table = CreateTable {
            creation,
            like: None,
            checks: Vec::new(),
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
                table.partition_keys.extend(self.parenthesized(Self::partition_column)?);
            } else if self.one_of(&[WITH, TBLPROPERTIES, OPTIONS]).is_some() {
                self.options(&mut table.options)?;
            } else if self.keywords(&[COMMENT]) {
                table.comment = Some(self.inner.parser.parse_literal_string()?);
            } else if self.keywords(&[PRIMARY, KEY]) {
                set_key(&mut table, self.key_columns()?)?;
            } else if self.keywords(&[LIKE]) {
                table.like = Some(self.table_name()?);
            } else if self.keywords(&[USING]) {
                if !self.identifier()?.eq_ignore_ascii_case("paimon") {
                    return Err(Error::unsupported("USING takes only 'paimon'"));
                }
            } else {
                table.query =
                    self.keywords(&[AS]).then(|| self.inner.parser.parse_query()).transpose()?;
                Clauses.check(&table.query)?;
                return Ok(table);
            }
        }
    }

    fn table_element(&mut self, table: &mut CreateTable) -> Result<()> {
        // Each of these words may also name a column.
        let next = [0, 1].map(|n| self.inner.parser.peek_nth_token(n).token);
        if let [Token::Word(first), Token::Word(second)] = &next
            && first.value.eq_ignore_ascii_case("watermark")
            && second.keyword == FOR
        {
            return Err(Error::unsupported("WATERMARK is not supported: leave it out"));
        }
        if matches!(&next[1], Token::Word(_)) && self.keywords(&[LIKE]) {
            table.like = Some(self.table_name()?);
            while self.keywords(&[INCLUDING]) {
                self.identifier()?;
            }
            return Ok(());
        }
        let is_named = self.inner.parser.peek_keyword(CONSTRAINT);
        if let Some(check) = self.check()? {
            table.checks.push(check);
            return Ok(());
        }
        if is_named || matches!(&next[1], Token::LParen | Token::Word(Word { keyword: KEY, .. })) {
            self.refuse_constraint()?;
        }
        if is_named {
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
        self.refuse_generated(&name)?;
        let data_type = self.data_type().map_err(|error| error.in_column(&name))?;
        let field = DataField::new(0, name, data_type);
        let mut column =
            ColumnDefinition { field, default: None, checks: Vec::new(), is_primary_key: false };
        loop {
            if let Some(check) = self.check()? {
                column.checks.push(check);
            } else if self.keywords(&[NOT, NULL]) {
                column.field.data_type.nullable = false;
            } else if self.keywords(&[DEFAULT]) {
                // Above comparisons, or `DEFAULT 0 NOT NULL` would be one expression.
                let precedence = GenericDialect.prec_value(Precedence::Eq);
                let value =
                    |parser: &mut Self| Ok(parser.inner.parser.parse_subexpr(precedence)?);
                column.default = Some(self.line_of(value)?);
            } else if self.keywords(&[COMMENT]) {
                column.field.description = Some(self.inner.parser.parse_literal_string()?);
            } else if self.keywords(&[PRIMARY, KEY]) {
                self.keywords(&[NOT, ENFORCED]);
                column.is_primary_key = true;
            } else if !self.keywords(&[NULL]) {
                self.refuse_constraint()?;
                self.refuse_generated(&column.field.name)?;
                return Ok(column);
            }
        }
    }

    /// `[CONSTRAINT name] CHECK (…)`. Of another constraint it takes only the name.
    pub(super) fn check(&mut self) -> Result<Option<Check>> {
        let name = self.keywords(&[CONSTRAINT]).then(|| self.identifier()).transpose()?;
        if self.inner.parser.peek_nth_token_ref(1).token != Token::LParen
            || !self.keywords(&[CHECK])
        {
            return Ok(None);
        }
        self.expect(&Token::LParen)?;
        let sql = self.line_of(Self::expression)?;
        self.expect(&Token::RParen)?;
        Ok(Some(Check { name, sql }))
    }

    pub(super) fn refuse_constraint(&self) -> Result<()> {
        match self.inner.parser.peek_one_of_keywords(&[UNIQUE, FOREIGN, REFERENCES]) {
            Some(word) => Err(Error::unsupported(format!(
                "{word:?} is not supported: the constraints are PRIMARY KEY, NOT NULL and CHECK"
            ))),
            None => Ok(()),
        }
    }

    fn refuse_generated(&self, column: &str) -> Result<()> {
        match self.inner.parser.peek_one_of_keywords(&[AS, GENERATED, AUTO_INCREMENT]) {
            Some(_) => Err(Error::unsupported(format!(
                "column '{column}' cannot be generated: give its values in each INSERT"
            ))),
            None => Ok(()),
        }
    }

    fn partition_column(&mut self) -> Result<String> {
        let name = self.identifier()?;
        if matches!(self.inner.parser.peek_token_ref().token, Token::Word(_) | Token::LParen) {
            return Err(Error::unsupported(
                "PARTITIONED BY takes only names: declare its columns with the others",
            ));
        }
        Ok(name)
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
