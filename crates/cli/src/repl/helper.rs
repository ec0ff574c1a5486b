//! Connects the line editor to highlighting and completion, and tells it when input is whole.

use std::borrow::Cow;
use std::time::Duration;

use headwater::Headwater;
use rustyline::Context;
use rustyline::completion::Completer;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use tokio::runtime::Handle;

use super::commands::Command;
use super::complete::complete;
use super::highlight::highlight;
use headwater_base::script::Splitter;

/// No key is read during a completion, so a store that does not answer must not hold it for long.
const COMPLETION_TIME: Duration = Duration::from_secs(5);

pub struct Helper {
    pub db: Headwater,
}

impl rustyline::Helper for Helper {}

impl Hinter for Helper {
    type Hint = String;
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, input: &'l str, _: usize) -> Cow<'l, str> {
        highlight(input).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let mut splitter = Splitter::default();
        splitter.push(format!("{}\n", context.input()).as_bytes());
        while let Ok(Some(_)) = splitter.next_statement(false) {}
        Ok(match splitter.is_unfinished() && Command::parse(context.input()).is_none() {
            true => ValidationResult::Incomplete,
            false => ValidationResult::Valid(None),
        })
    }
}

impl Completer for Helper {
    type Candidate = String;

    fn complete(
        &self,
        input: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        // In a task of its own, since listing a catalog blocks.
        let (db, input) = (self.db.clone(), input.to_owned());
        let search = tokio::spawn(async move { complete(&db, &input, cursor).await });
        let wait = tokio::time::timeout(COMPLETION_TIME, search);
        let found = tokio::task::block_in_place(|| Handle::current().block_on(wait));
        Ok(found.ok().and_then(Result::ok).unwrap_or((cursor, Vec::new())))
    }
}
