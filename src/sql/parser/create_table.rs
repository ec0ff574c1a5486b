//! `CREATE TABLE`, with its clauses in any order.

use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::{Token, Word};
use headwater_base::{Error, Result};
use headwater_spec::{DataField, Options};

use super::clauses::Clauses;
use super::statement::{ColumnDefinition, CreateTable};
use super::tokens::Parser;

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
                table.partition_keys.extend(self.parenthesized(Self::partition_column)?);
            } else if self.one_of(&[WITH, TBLPROPERTIES, OPTIONS]).is_some() {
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
                Clauses(self.names).check(&table.query)?;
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
        if matches!(&next[1], Token::LParen | Token::Word(Word { keyword: KEY, .. })) {
            self.refuse_constraint()?;
        }
        if self.keywords(&[CONSTRAINT]) {
            self.identifier()?;
            self.refuse_constraint()?;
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
        let mut column = ColumnDefinition { field, default: None, is_primary_key: false };
        loop {
            if self.keywords(&[NOT, NULL]) {
                column.field.data_type.nullable = false;
            } else if self.keywords(&[DEFAULT]) {
                // Above comparisons, or `DEFAULT 0 NOT NULL` would be one expression.
                let precedence = GenericDialect.prec_value(Precedence::Eq);
                column.default = Some(self.inner.parser.parse_subexpr(precedence)?);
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

    fn refuse_constraint(&self) -> Result<()> {
        match self.inner.parser.peek_one_of_keywords(&[UNIQUE, CHECK, FOREIGN, REFERENCES]) {
            Some(word) => Err(Error::unsupported(format!(
                "{word:?} is not supported: the constraints are PRIMARY KEY and NOT NULL"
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
