//! Parses the statements that are about a connection: settings, cursors, and `COPY` through it.

use datafusion::sql::sqlparser::tokenizer::Token;
use headwater::{Error, Result};
use headwater_base::quote::quoted;
use itertools::Itertools;

use super::words::Words;
use super::{Kind, Prepare, Statement};
use crate::copy::CopyOptions;
use crate::settings::{SEARCH_PATH, TIME_ZONE};

pub const FIRST_WORDS: [&str; 12] = [
    "CLOSE",
    "COPY",
    "DEALLOCATE",
    "DECLARE",
    "DISCARD",
    "FETCH",
    "MOVE",
    "PREPARE",
    "RESET",
    "SET",
    "SHOW",
    "UNLISTEN",
];

/// What the engine shows.
const SHOWN: [&str; 9] = [
    "COLUMNS",
    "CREATE",
    "DATABASES",
    "EXTENDED",
    "FULL",
    "FUNCTIONS",
    "PARTITIONS",
    "SCHEMAS",
    "TABLES",
];

/// `None` if it is the engine's after all.
pub fn parse(mut words: Words, declared: &[u32], prepare: Prepare) -> Result<Option<Kind>> {
    let words = &mut words;
    let kind = match words.one_of(&FIRST_WORDS) {
        Some("SET") => set(words)?,
        Some("RESET") => Some(Kind::Reset(unless_all(words, setting)?)),
        Some("SHOW") if words.one_of(&SHOWN).is_some() || words.word("TBLPROPERTIES") => None,
        Some("SHOW") => Some(Kind::Show(unless_all(words, setting)?)),
        Some("CLOSE") => Some(Kind::Close(unless_all(words, Words::name)?)),
        Some("PREPARE") => {
            return Ok(Some(Kind::Prepare(words.name()?, prepare(words.text.into())?)));
        }
        Some("DEALLOCATE") => {
            words.word("PREPARE");
            Some(Kind::Deallocate(unless_all(words, Words::name)?))
        }
        Some("DISCARD") if words.word("PLANS") => Some(Kind::Idle("DISCARD PLANS")),
        Some("DISCARD") => words.expect(&["ALL"]).map(|()| Some(Kind::DiscardAll))?,
        Some("UNLISTEN") => return Ok(Some(Kind::Idle("UNLISTEN"))),
        Some("DECLARE") => Some(declare(words, declared, prepare)?),
        Some(verb @ ("FETCH" | "MOVE")) => Some(fetch(words, verb == "FETCH")?),
        Some("COPY") => copy(words, prepare)?,
        _ => None,
    };
    if kind.is_none() || words.has_ended() {
        Ok(kind)
    } else {
        Err(words.expected("end of statement"))
    }
}

fn unless_all<'a>(
    words: &mut Words<'a>,
    name: impl FnOnce(&mut Words<'a>) -> Result<String>,
) -> Result<Option<String>> {
    if words.word("ALL") { Ok(None) } else { name(words).map(Some) }
}

fn setting(words: &mut Words) -> Result<String> {
    let (name, rest): (_, &[_]) = match words.one_of(&["TIME", "TRANSACTION", "SCHEMA", "NAMES"]) {
        Some("TIME") => (TIME_ZONE, &["ZONE"]),
        Some("TRANSACTION") => ("transaction_isolation", &["ISOLATION", "LEVEL"]),
        Some("SCHEMA") => (SEARCH_PATH, &[]),
        Some(_) => ("client_encoding", &[]),
        None => return Ok(words.path()?.join(".")),
    };
    words.expect(rest).map(|()| name.to_owned())
}

fn set(words: &mut Words) -> Result<Option<Kind>> {
    let is_local = words.one_of(&["SESSION", "LOCAL"]) == Some("LOCAL");
    if words.word("TRANSACTION") {
        return Ok(None);
    }
    if words.word("CHARACTERISTICS") {
        words.expect(&["AS", "TRANSACTION"])?;
        let (name, value) = match words.one_of(&["ISOLATION", "READ"]) {
            Some("ISOLATION") => {
                words.expect(&["LEVEL"])?;
                let level = std::iter::from_fn(|| words.name().ok()).join(" ");
                ("default_transaction_isolation", level)
            }
            _ if words.word("WRITE") => ("default_transaction_read_only", "off".into()),
            _ => {
                words.expect(&["ONLY"]).map(|()| ("default_transaction_read_only", "on".into()))?
            }
        };
        return Ok(Some(Kind::Set { name: name.into(), value: Some(value), is_local }));
    }
    let name = setting(words)?;
    let _ = words.word("TO") || words.eat(&Token::Eq);
    let value = match words.one_of(&["DEFAULT", "LOCAL"]) {
        Some(_) => None,
        None => Some(words.separated(&Token::Comma, Words::value)?),
    };
    let is_path = name.eq_ignore_ascii_case(SEARCH_PATH);
    let item = |item: &String| if is_path { quoted(item) } else { item.clone() };
    let value = value.map(|items| items.iter().map(item).join(", "));
    Ok(Some(Kind::Set { name, value, is_local }))
}

fn declare(words: &mut Words, declared: &[u32], prepare: Prepare) -> Result<Kind> {
    let (name, is_binary) = (words.name()?, words.word("BINARY"));
    words.one_of(&["INSENSITIVE", "ASENSITIVE"]);
    // One that asks to scroll often never does, and is refused when it goes back.
    words.word("NO");
    words.word("SCROLL");
    words.expect(&["CURSOR"])?;
    let hold = words.one_of(&["WITH", "WITHOUT"]);
    words.expect(if hold.is_some() { &["HOLD", "FOR"] } else { &["FOR"] })?;
    let query = prepare(words.rest().to_owned())?;
    if query.command() != "SELECT" {
        return Err(Error::unsupported("a cursor is for a query"));
    }
    let query = Statement::new(Kind::Engine(query), declared.to_vec(), words.text.len()).into();
    Ok(Kind::Declare { name, is_binary, is_held: hold == Some("WITH"), query })
}

fn fetch(words: &mut Words, gives_rows: bool) -> Result<Kind> {
    let only_forward =
        || Error::unsupported("a cursor only goes forward: FETCH a count, NEXT or ALL");
    if words.one_of(&["ABSOLUTE", "BACKWARD", "FIRST", "LAST", "PRIOR", "RELATIVE"]).is_some() {
        return Err(only_forward());
    }
    words.one_of(&["FORWARD", "NEXT"]);
    let count = match words.peek() {
        Token::Number(..) | Token::Minus => {
            Some(words.value()?.parse().map_err(|_| only_forward())?)
        }
        _ => (!words.word("ALL")).then_some(1),
    };
    words.one_of(&["FROM", "IN"]);
    Ok(Kind::Fetch { name: words.name()?, count, gives_rows })
}

/// `None` if it names a file.
fn copy(words: &mut Words, prepare: Prepare) -> Result<Option<Kind>> {
    let join = |names: Vec<String>, by| names.iter().map(|name| quoted(name)).join(by);
    let query = if words.eat(&Token::LParen) {
        let query = words.rest().to_owned();
        words.eat(&Token::RParen);
        query
    } else {
        let table = join(words.path()?, ".");
        let columns = words.bracketed(Words::name)?.map(|names| join(names, ", "));
        if words.word("FROM") {
            let options = words.word("STDIN").then(|| copy_options(words)).transpose()?;
            return Ok(options.map(|options| Kind::CopyIn { table, columns, options }));
        }
        format!("SELECT {} FROM {table}", columns.as_deref().unwrap_or("*"))
    };
    if !words.word("TO") || !words.word("STDOUT") {
        return Ok(None);
    }
    Ok(Some(Kind::CopyOut { query: prepare(query)?, options: copy_options(words)? }))
}

/// In brackets, or in the older form without.
fn copy_options(words: &mut Words) -> Result<CopyOptions> {
    words.word("WITH");
    let option = |words: &mut Words| {
        let name = words.name()?;
        let values = match words.peek() {
            Token::Comma | Token::RParen => Vec::new(),
            Token::LParen | Token::Mul => columns(words)?,
            _ => vec![words.value()?],
        };
        Ok((name, values))
    };
    let mut options = words.bracketed(option)?.unwrap_or_default();
    while !words.has_ended() {
        options.push(match words.name()?.as_str() {
            format @ ("binary" | "csv") => ("format".into(), vec![format.into()]),
            flag @ ("header" | "freeze") => (flag.into(), Vec::new()),
            "force" if words.word("QUOTE") => ("force_quote".into(), columns(words)?),
            "force" if words.word("NULL") => ("force_null".into(), columns(words)?),
            "force" => words
                .expect(&["NOT", "NULL"])
                .and_then(|()| Ok(("force_not_null".into(), columns(words)?)))?,
            other => {
                words.word("AS");
                (other.into(), vec![words.value()?])
            }
        });
    }
    CopyOptions::of(options)
}

fn columns(words: &mut Words) -> Result<Vec<String>> {
    match words.bracketed(Words::name)? {
        Some(names) => Ok(names),
        None if words.eat(&Token::Mul) => Ok(vec!["*".into()]),
        None => words.separated(&Token::Comma, Words::name),
    }
}
