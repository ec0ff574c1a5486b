//! datafusion-cli on a warehouse: `cargo run --example datafusion_cli -- ./warehouse < examples/tour.sql`.
//!
//! Its line editor reads and its printer prints. Its own loop would parse and plan each statement
//! by itself, and so stop at `CALL`: this one hands the text to `Headwater::sql`.

use std::borrow::Cow;
use std::error::Error;
use std::io::{IsTerminal, stdin};
use std::time::Instant;

use datafusion_cli::helper::CliHelper;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use headwater::Headwater;
use headwater::datafusion::prelude::{SessionConfig, SessionContext};
use headwater::datafusion::sql::sqlparser::dialect::GenericDialect;
use headwater::datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::DefaultHistory;
use rustyline::validate::Validator;
use rustyline::{Context, Editor, Helper};

/// datafusion-cli's completion and colours, without its refusal of what DataFusion cannot parse.
struct Reader(CliHelper);

impl Helper for Reader {}
impl Validator for Reader {}

impl Hinter for Reader {
    type Hint = String;
}

impl Completer for Reader {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        at: usize,
        context: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        self.0.complete(line, at, context)
    }
}

impl Highlighter for Reader {
    fn highlight<'l>(&self, line: &'l str, at: usize) -> Cow<'l, str> {
        self.0.highlight(line, at)
    }

    fn highlight_char(&self, line: &str, at: usize, kind: CmdKind) -> bool {
        self.0.highlight_char(line, at, kind)
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let warehouse = std::env::args().nth(1).unwrap_or_else(|| "./warehouse".to_owned());
    let config = SessionConfig::new().with_information_schema(true);
    let context = SessionContext::new_with_config(config).enable_url_table();
    let db = headwater::install(&context, warehouse).await?;

    let mut editor = Editor::<Reader, DefaultHistory>::new()?;
    editor.set_helper(Some(Reader(CliHelper::new(&Default::default(), true))));
    let mut text = String::new();
    loop {
        match editor.readline(if text.is_empty() { "> " } else { "  " }) {
            Ok(line) if line.trim() == "\\q" => break,
            Ok(line) => text += &format!("{line}\n"),
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error.into()),
        }
        let Some(statements) = whole_statements(&text) else { continue };
        editor.add_history_entry(std::mem::take(&mut text).trim())?;
        for sql in statements {
            match run(&db, &sql).await {
                Err(error) if stdin().is_terminal() => eprintln!("{error}"),
                outcome => outcome?,
            }
        }
    }
    Ok(db.close().await?)
}

/// `None` until the text ends in a semicolon.
fn whole_statements(text: &str) -> Option<Vec<String>> {
    let tokens = Tokenizer::new(&GenericDialect, text).with_unescape(false).tokenize().ok()?;
    let is_code = |token: &Token| !matches!(token, Token::Whitespace(_));
    tokens.iter().rfind(|token| is_code(token)).filter(|last| **last == Token::SemiColon)?;
    let statements =
        tokens.split(|token| *token == Token::SemiColon).filter(|all| all.iter().any(is_code));
    Some(statements.map(|tokens| tokens.iter().map(Token::to_string).collect()).collect())
}

async fn run(db: &Headwater, sql: &str) -> headwater::Result<()> {
    let printer = PrintOptions {
        format: PrintFormat::Table,
        quiet: false,
        maxrows: MaxRows::Limited(40),
        color: true,
        instrumented_registry: Default::default(),
    };
    let (started, frame) = (Instant::now(), db.sql(sql).await?);
    let (schema, batches) = (frame.schema().inner().clone(), frame.collect().await?);
    let rows = batches.iter().map(|batch| batch.num_rows()).sum();
    let format = &db.context().copied_config().options().format.clone();
    Ok(printer.print_batches(schema, &batches, started, rows, format)?)
}
