//! `ALTER TABLE`, as Flink, Spark and PostgreSQL spell it.

use datafusion::common::TableReference;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::{Token, Word};
use headwater_base::{Error, Result};
use headwater_spec::{ColumnPath, Options, Position, SchemaChange};

use super::shorthands::{generated, quoted};
use super::statement::{AlterAction, AlterTable, Ddl, Statement};
use super::tokens::Parser;

impl Parser<'_> {
    pub(super) fn alter_table(&mut self) -> Result<Statement> {
        let (if_exists, name) = (self.keywords(&[IF, EXISTS]), self.table_name()?);
        if self.keywords(&[RENAME, TO]) {
            let new_name = self.table_name()?;
            return Ok(Statement::Ddl(Ddl::RenameTable { name, if_exists, new_name }));
        }
        if self.keywords(&[DROP, PARTITION]) || self.keywords(&[DROP, IF, EXISTS, PARTITION]) {
            return self.dropped_partitions(&name);
        }
        let actions = self.list(Self::alter_actions)?.into_iter().flatten().collect();
        Ok(Statement::Ddl(Ddl::AlterTable(AlterTable { name, if_exists, actions })))
    }

    /// `(day = …), PARTITION (day = …)`, each of which becomes a row in the `TRUNCATE`'s list.
    fn dropped_partitions(&mut self, table: &TableReference) -> Result<Statement> {
        let partitions = self.list(|parser| {
            parser.keywords(&[PARTITION]);
            parser.parenthesized(Self::expression).map(ast::Expr::Tuple)
        })?;
        let mut statement = generated(&format!("TRUNCATE TABLE {}", quoted(table)))?;
        if let DataFusionStatement::Statement(inner) = &mut statement
            && let ast::Statement::Truncate(truncate) = inner.as_mut()
        {
            truncate.partitions = Some(partitions);
        }
        Ok(Statement::DropPartitions(statement))
    }

    fn alter_actions(&mut self) -> Result<Vec<AlterAction>> {
        let changes = if self.keywords(&[DROP, CONSTRAINT]) {
            let (if_exists, name) = (self.keywords(&[IF, EXISTS]), self.identifier()?);
            return Ok(vec![AlterAction::DropCheck { name, if_exists }]);
        } else if self.keywords(&[ADD]) {
            if let Some(check) = self.check()? {
                return Ok(vec![AlterAction::AddCheck(check)]);
            }
            if matches!(
                self.inner.parser.peek_nth_token_ref(1).token,
                Token::LParen | Token::Word(Word { keyword: KEY, .. })
            ) {
                self.refuse_constraint()?;
            }
            self.column_keyword()?;
            let if_not_exists = self.keywords(&[IF, NOT, EXISTS]);
            return self.one_or_several(|parser| parser.added_column(if_not_exists));
        } else if self.keywords(&[DROP]) {
            self.column_keyword()?;
            let action: fn(_) -> _ = match self.keywords(&[IF, EXISTS]) {
                true => AlterAction::DropColumnIfExists,
                false => |path| AlterAction::Change(SchemaChange::DropColumn(path)),
            };
            return self.one_or_several(|parser| parser.column_path().map(action));
        } else if self.one_of(&[ALTER, MODIFY]).is_some() {
            self.column_keyword()?;
            return self.altered_column();
        } else if self.keywords(&[RENAME]) {
            self.column_keyword()?;
            let path = self.column_path()?;
            self.inner.parser.expect_keyword_is(TO)?;
            vec![SchemaChange::RenameColumn(path, self.identifier()?)]
        } else if self.keywords(&[SET]) {
            let _ = self.one_of(&[TBLPROPERTIES, OPTIONS]);
            let mut options = Options::default();
            self.options(&mut options)?;
            let options = options.iter().map(|(key, value)| (key.into(), value.into()));
            options.map(|(key, value)| SchemaChange::SetOption { key, value }).collect()
        } else if self.one_of(&[UNSET, RESET]).is_some() {
            self.keywords(&[TBLPROPERTIES]);
            self.keywords(&[IF, EXISTS]);
            let keys = self.parenthesized(Self::option_text)?;
            keys.into_iter().map(|key| SchemaChange::RemoveOption { key }).collect()
        } else {
            return self.expected("ADD, DROP, RENAME, ALTER, SET or UNSET");
        };
        Ok(changes.into_iter().map(AlterAction::Change).collect())
    }

    /// Takes the optional `COLUMN`, and refuses whatever else of a table could be named here.
    fn column_keyword(&mut self) -> Result<()> {
        if self.one_of(&[COLUMN, COLUMNS]).is_some() {
            return Ok(());
        }
        match self.inner.parser.peek_one_of_keywords(&[PRIMARY, CONSTRAINT, PARTITION]) {
            Some(PARTITION) => Err(Error::unsupported(
                "a partition comes with its first row: use INSERT, and DROP PARTITION by itself",
            )),
            Some(_) => Err(Error::unsupported(
                "a table's PRIMARY KEY cannot change: copy the rows to a new table instead",
            )),
            None => Ok(()),
        }
    }

    fn one_or_several<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        match self.inner.parser.peek_token_ref().token {
            Token::LParen => self.parenthesized(item),
            _ => Ok(vec![item(self)?]),
        }
    }

    fn added_column(&mut self, if_not_exists: bool) -> Result<AlterAction> {
        let mut parent = ColumnPath::default();
        while self.inner.parser.peek_nth_token_ref(1).token == Token::Period {
            parent.0.push(self.identifier()?);
            self.expect(&Token::Period)?;
        }
        let column = Box::new(self.column_definition()?);
        let position = self.position()?.unwrap_or(Position::Last);
        Ok(AlterAction::AddColumn { parent, column, position, if_not_exists })
    }

    fn altered_column(&mut self) -> Result<Vec<AlterAction>> {
        let path = self.column_path()?;
        let change = if self.keywords(&[SET, DEFAULT]) {
            return Ok(vec![AlterAction::SetDefault(path, self.line_of(Self::expression)?)]);
        } else if self.keywords(&[DROP, DEFAULT]) {
            SchemaChange::SetDefault(path, None)
        } else if self.keywords(&[DROP, NOT, NULL]) {
            SchemaChange::DropNotNull(path)
        } else if self.keywords(&[SET, NOT, NULL]) {
            return Ok(vec![AlterAction::KeepNotNull(path)]);
        } else if self.keywords(&[COMMENT]) {
            SchemaChange::SetColumnComment(path, Some(self.inner.parser.parse_literal_string()?))
        } else if let Some(position) = self.position()? {
            SchemaChange::MoveColumn(path, position)
        } else {
            let _ = self.keywords(&[TYPE]) || self.keywords(&[SET, DATA, TYPE]);
            let new = self.data_type()?;
            let change = AlterAction::Change(SchemaChange::ChangeType(path.clone(), new.kind));
            let not_null = (!new.nullable).then_some(AlterAction::KeepNotNull(path));
            return Ok([change].into_iter().chain(not_null).collect());
        };
        Ok(vec![AlterAction::Change(change)])
    }

    fn position(&mut self) -> Result<Option<Position>> {
        Ok(match self.one_of(&[FIRST, AFTER]) {
            Some(FIRST) => Some(Position::First),
            Some(_) => Some(Position::After(self.identifier()?)),
            None => None,
        })
    }

    fn column_path(&mut self) -> Result<ColumnPath> {
        let mut path = vec![self.identifier()?];
        while self.eat(&Token::Period) {
            path.push(self.identifier()?);
        }
        Ok(ColumnPath(path))
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        Ok(self.inner.parser.expected(what, self.inner.parser.peek_token())?)
    }
}
