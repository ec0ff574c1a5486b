//! Parses one statement. Ours are parsed here, from tokens; the rest go to DataFusion's parser.

mod alter_table;
mod clauses;
mod create_table;
mod depth;
mod foreign;
mod index;
mod statement;
mod time_travel;
mod time_zone;
mod tokens;
mod types;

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

use self::clauses::Clauses;
pub use self::statement::{
    AlterAction, AlterTable, Call, ColumnDefinition, CreateTable, Ddl, IndexStatement, Statement,
};
use self::time_travel::TimeTravel;
use self::tokens::Parser;
use crate::sql::corrections::Names;

/// `evaluate` gives the value of a constant, such as the time in `TIMESTAMP AS OF`.
pub fn parse(
    sql: &str,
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
    depth::check(&tokens)?;
    foreign::check(&tokens)?;
    let names = Names { folds_case: options.enable_ident_normalization };
    let time_zone = config.execution.time_zone.as_deref().unwrap_or("UTC");
    let time_travel = TimeTravel { dialect: dialect.as_ref(), names, time_zone, evaluate };
    let tokens = time_travel.rewrite(tokens::prepare(tokens))?;
    let inner = DFParserBuilder::new(ParserInput::Tokens(tokens))
        .with_dialect(dialect.as_ref())
        .with_recursion_limit(options.recursion_limit.into())
        .build()?;
    let mut parser = Parser { inner, names, pending_close: false };
    let statement = parser.statement()?;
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

impl Parser<'_> {
    fn statement(&mut self) -> Result<Statement> {
        let ddl = if self.keywords(&[CALL]) {
            return self.call().map(Statement::Call);
        } else if self.keywords(&[CREATE, TABLE]) {
            Ddl::CreateTable(Box::new(self.create_table()?))
        } else if self.keywords(&[CREATE, OR, REPLACE, TABLE]) {
            return Err(Error::unsupported(
                "CREATE OR REPLACE TABLE is not supported: use INSERT OVERWRITE, or DROP TABLE first",
            ));
        } else if self.keywords(&[ALTER, TABLE]) {
            self.alter_table()?
        } else if self.keywords(&[SHOW, CREATE, TABLE]) {
            Ddl::ShowCreateTable(self.table_name()?)
        } else if self.keywords(&[CREATE, INDEX]) {
            Ddl::CreateIndex(self.index(&[IF, NOT, EXISTS])?)
        } else if self.keywords(&[DROP, INDEX]) {
            Ddl::DropIndex(self.index(&[IF, EXISTS])?)
        } else if self.keywords(&[DROP, TABLE]) {
            let if_exists = self.keywords(&[IF, EXISTS]);
            Ddl::DropTable { if_exists, name: self.table_name()? }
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
        Clauses(self.names).check_statement(&statement)?;
        if let DataFusionStatement::Statement(inner) = &mut statement {
            match inner.as_mut() {
                // Every view is temporary, and DataFusion refuses one that says so.
                ast::Statement::CreateView(view) => view.temporary = false,
                ast::Statement::Set(set) => time_zone::check(set)?,
                _ => {}
            }
        }
        Ok(statement)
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
