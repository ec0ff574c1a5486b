//! Parses one statement. Ours are parsed here, from tokens; the rest go to DataFusion's parser.

mod alter_table;
mod clauses;
mod command;
mod copy_from;
mod create_table;
mod depth;
mod foreign;
mod index;
mod parameters;
mod shorthands;
mod size;
mod statement;
mod text;
mod time_travel;
mod time_zone;
mod tokens;
mod transaction;
mod types;
mod view;
mod writes;

use std::ops::ControlFlow;

use datafusion::common::{ScalarValue, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::sql::parser::{DFParserBuilder, ParserInput, Statement as DataFusionStatement};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use headwater_base::{Error, Result};
use itertools::Itertools;

use self::clauses::Clauses;
pub use self::command::{Command, position_of};
pub use self::parameters::{Parameter, Parameters};
pub use self::shorthands::{generated, quoted};
pub use self::size::{check_copies, check_plan};
pub use self::statement::{
    AlterAction, AlterTable, Call, Check, ColumnDefinition, Control, CopyFrom, CreateTable,
    CreateView, Creation, Ddl, IfExists, IndexStatement, Statement,
};
pub use self::text::{columns_in, with_column_renamed};
use self::time_travel::TimeTravel;
use self::tokens::Parser;
pub use self::writes::is_by_name;
use crate::sql::corrections::Names;

/// `evaluate` gives the value of a constant, such as the time in `TIMESTAMP AS OF`.
pub fn parse(
    sql: &str,
    parameters: Option<&Parameters>,
    config: &ConfigOptions,
    evaluate: &dyn Fn(ast::Expr) -> Result<ScalarValue>,
) -> Result<Statement> {
    let options = &config.sql_parser;
    let dialect = dialect_from_str(options.dialect).ok_or_else(|| {
        Error::unsupported(format!("the SQL dialect {} is not known", options.dialect))
    })?;
    let tokens = Tokenizer::new(dialect.as_ref(), sql)
        .tokenize_with_location()
        .map_err(ParserError::from)?;
    let tokens = match parameters {
        Some(parameters) => parameters.fill_in(tokens)?,
        None => tokens,
    };
    depth::check(&tokens)?;
    foreign::check(&tokens)?;
    let names = Names { folds_case: options.enable_ident_normalization };
    let time_zone = config.execution.time_zone.as_deref().unwrap_or("UTC");
    let time_travel = TimeTravel { dialect: dialect.as_ref(), names, time_zone, evaluate };
    let mut tokens = time_travel.rewrite(tokens::prepare(tokens))?;
    let insert_alias = writes::rewrite(&mut tokens);
    let inner = DFParserBuilder::new(ParserInput::Tokens(tokens))
        .with_dialect(dialect.as_ref())
        .with_recursion_limit(options.recursion_limit.into())
        .build()?;
    let has_parameters = parameters.is_some();
    let mut parser = Parser { inner, sql, has_parameters, names, pending_close: false };
    let mut statement = parser.statement(&config.catalog.default_schema)?;
    if let (Some(alias), Statement::DataFusion(statement)) = (insert_alias, &mut statement) {
        set_insert_alias(statement, &alias);
    }
    let mut has_ended = false;
    while parser.eat(&Token::SemiColon) {
        has_ended = true;
    }
    match parser.inner.parser.peek_token() {
        next if next.token == Token::EOF => Ok(statement),
        _ if has_ended => Err(Error::invalid("one statement can be run at a time")),
        next => Ok(parser.inner.parser.expected("end of statement", next)?),
    }
}

/// Takes a statement that another parser has read.
pub fn adopt(
    statement: DataFusionStatement,
    config: &ConfigOptions,
    evaluate: &dyn Fn(ast::Expr) -> Result<ScalarValue>,
) -> Result<Statement> {
    use ast::Statement::{Delete, Execute, Insert, Merge, Prepare, Query, Update};
    match &statement {
        DataFusionStatement::Statement(inner)
            if !matches!(
                **inner,
                Query(_)
                    | Insert(_)
                    | Update(_)
                    | Delete(_)
                    | Merge(_)
                    | Prepare { .. }
                    | Execute { .. }
            ) =>
        {
            parse(&inner.to_string(), None, config, evaluate)
        }
        _ => {
            Clauses.check_statement(&statement)?;
            Ok(Statement::DataFusion(statement))
        }
    }
}

fn set_insert_alias(statement: &mut DataFusionStatement, alias: &ast::Ident) {
    match statement {
        DataFusionStatement::Explain(explain) => set_insert_alias(&mut explain.statement, alias),
        DataFusionStatement::Statement(inner) => drop(ast::visit_statements_mut(inner, |part| {
            if let ast::Statement::Insert(insert) = part {
                let alias = alias.clone();
                insert.table_alias = Some(ast::TableAliasWithoutColumns { explicit: true, alias });
            }
            ControlFlow::<()>::Continue(())
        })),
        _ => {}
    }
}

impl Parser<'_> {
    /// `database` is the current one.
    fn statement(&mut self, database: &str) -> Result<Statement> {
        let ddl = if self.keywords(&[CALL]) {
            return self.call().map(Statement::Call);
        } else if let Some(control) = self.control()? {
            return Ok(Statement::Transaction(control));
        } else if let Some(statement) = self.shorthand(database)? {
            return Ok(statement);
        } else if self.inner.parser.peek_keyword(COPY)
            && let Some(copy) = self.copy_from()?
        {
            return Ok(Statement::CopyFrom(copy));
        } else if let Some(creation) = self.creation(TABLE)? {
            Ddl::CreateTable(Box::new(self.create_table(creation)?))
        } else if let Some(creation) = self.creation(VIEW)? {
            Ddl::CreateView(self.create_view(creation)?)
        } else if self.keywords(&[ALTER, TABLE]) {
            return self.alter_table();
        } else if self.keywords(&[COMMENT, ON]) {
            self.comment_on()?
        } else if self.keywords(&[SHOW, CREATE, TABLE]) || self.keywords(&[SHOW, CREATE, VIEW]) {
            Ddl::ShowCreate(self.table_name()?)
        } else if self.keywords(&[CREATE, INDEX]) {
            Ddl::CreateIndex(self.index(&[IF, NOT, EXISTS])?)
        } else if self.keywords(&[DROP, INDEX]) {
            Ddl::DropIndex(self.index(&[IF, EXISTS])?)
        } else if self.keywords(&[DROP, TABLE]) {
            let (if_exists, name) = self.dropped()?;
            Ddl::DropTable { if_exists, name }
        } else if self.keywords(&[DROP, VIEW]) {
            let (if_exists, name) = self.dropped()?;
            Ddl::DropView { if_exists, name }
        } else if self.keywords(&[CREATE, DATABASE]) || self.keywords(&[CREATE, SCHEMA]) {
            let if_not_exists = self.keywords(&[IF, NOT, EXISTS]);
            Ddl::CreateDatabase { if_not_exists, name: self.identifier()? }
        } else if self.keywords(&[DROP, DATABASE]) || self.keywords(&[DROP, SCHEMA]) {
            let (if_exists, name) = (self.keywords(&[IF, EXISTS]), self.identifier()?);
            let cascade = self.one_of(&[CASCADE, RESTRICT]) == Some(CASCADE);
            Ddl::DropDatabase { if_exists, name, cascade }
        } else if self.keywords(&[SHOW, DATABASES]) || self.keywords(&[SHOW, SCHEMAS]) {
            Ddl::ShowDatabases
        } else if self.keywords(&[USE]) {
            Ddl::Use(self.identifier()?)
        } else {
            return self.datafusion_statement().map(Statement::DataFusion);
        };
        Ok(Statement::Ddl(ddl))
    }

    fn datafusion_statement(&mut self) -> Result<DataFusionStatement> {
        let mut statement = self.inner.parse_statement()?;
        Clauses.check_statement(&statement)?;
        if let DataFusionStatement::Statement(inner) = &mut statement
            && let ast::Statement::Set(set) = inner.as_mut()
        {
            time_zone::check(set)?;
        }
        Ok(statement)
    }

    /// The start of a statement that creates this `kind` of thing, if one comes next.
    fn creation(&mut self, kind: Keyword) -> Result<Option<Creation>> {
        let replace: [&[Keyword]; 2] = [&[], &[OR, REPLACE]];
        let temporary: [&[Keyword]; 4] = [&[], &[TEMP], &[TEMPORARY], &[LOCAL, TEMPORARY]];
        if !self.inner.parser.peek_keyword(CREATE) {
            return Ok(None);
        }
        let mut spellings = replace.into_iter().cartesian_product(temporary);
        let Some((replace, temporary)) = spellings.find(|(replace, temporary)| {
            self.keywords(&[&[CREATE], *replace, *temporary, &[kind]].concat())
        }) else {
            return Ok(None);
        };
        let if_exists = match (!replace.is_empty(), self.keywords(&[IF, NOT, EXISTS])) {
            (true, true) => {
                return Err(Error::invalid(
                    "OR REPLACE and IF NOT EXISTS exclude each other: keep one",
                ));
            }
            (true, false) => IfExists::Replace,
            (false, true) => IfExists::Keep,
            (false, false) => IfExists::Fail,
        };
        Ok(Some(Creation {
            name: self.table_name()?,
            if_exists,
            is_temporary: !temporary.is_empty(),
        }))
    }

    /// `[IF EXISTS] name`. A view over it stays, so `CASCADE` has nothing to do.
    fn dropped(&mut self) -> Result<(bool, TableReference)> {
        let dropped = (self.keywords(&[IF, EXISTS]), self.table_name()?);
        self.one_of(&[CASCADE, RESTRICT]);
        Ok(dropped)
    }

    fn expression(&mut self) -> Result<ast::Expr> {
        Ok(self.inner.parser.parse_expr()?)
    }

    fn call(&mut self) -> Result<Call> {
        let mut procedure = self.identifier()?.to_lowercase();
        if procedure == "sys" && self.eat(&Token::Period) {
            procedure = self.identifier()?.to_lowercase();
        }
        let arguments = self.parenthesized(|parser| {
            let mut name = None;
            if parser.inner.parser.peek_nth_token_ref(1).token == Token::RArrow {
                name = Some(parser.identifier()?.to_lowercase());
                parser.expect(&Token::RArrow)?;
            }
            Ok((name, parser.inner.parser.parse_expr()?))
        })?;
        Ok(Call { procedure, arguments })
    }

    /// Takes these keywords if all of them come next.
    fn keywords(&mut self, keywords: &[Keyword]) -> bool {
        self.inner.parser.parse_keywords(keywords)
    }

    /// Takes whichever of these keywords comes next.
    fn one_of(&mut self, keywords: &[Keyword]) -> Option<Keyword> {
        self.inner.parser.parse_one_of_keywords(keywords)
    }

    fn eat(&mut self, token: &Token) -> bool {
        self.inner.parser.consume_token(token)
    }

    fn expect(&mut self, token: &Token) -> Result<()> {
        Ok(self.inner.parser.expect_token(token).map(drop)?)
    }

    fn identifier(&mut self) -> Result<String> {
        Ok(self.names.of(&self.inner.parser.parse_identifier()?))
    }

    fn table_name(&mut self) -> Result<TableReference> {
        let name = self.inner.parser.parse_object_name(false)?;
        Ok(object_name_to_table_reference(name, self.names.folds_case)?)
    }

    /// One or more items, separated by commas.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while !self.pending_close && self.eat(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list in parentheses, which may be empty.
    fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect(&Token::LParen)?;
        if self.eat(&Token::RParen) {
            return Ok(Vec::new());
        }
        let items = self.list(item)?;
        self.expect(&Token::RParen).map(|()| items)
    }
}
