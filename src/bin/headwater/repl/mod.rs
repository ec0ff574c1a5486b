//! The interactive shell. An error or Ctrl-C ends the statement, not the session.

mod commands;
mod complete;
mod helper;
mod highlight;
mod history;
mod interrupt;
mod terminate;

use std::io;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config};

use self::commands::Command;
use self::helper::Helper;
use self::history::History;
use crate::shell::{Failure, Shell};

type Editor = rustyline::Editor<Helper, FileHistory>;

pub fn run(shell: &Shell) -> Result<(), Failure> {
    let broken = |cause| Failure::Input("the terminal".to_owned(), io::Error::other(cause));
    terminate::watch().map_err(|cause| Failure::Input("the terminal".to_owned(), cause))?;
    let config = Config::builder().completion_type(CompletionType::List);
    let config = config.max_history_size(history::MAX_ENTRIES).map_err(broken)?;
    let mut editor = Editor::with_config(config.build()).map_err(broken)?;
    editor.set_helper(Some(Helper::new(shell.db().clone())));
    let mut history = History::load(&mut editor);
    println!(
        "headwater {}. End each statement with ';'. \\? is help, and \\q leaves.",
        env!("CARGO_PKG_VERSION")
    );
    loop {
        let input = match editor.readline("> ") {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(broken(cause)),
        };
        history.add(&mut editor, &input);
        let command = Command::parse(&input);
        if command == Some(Command::Quit) {
            return Ok(());
        }
        let shell = shell.clone();
        let work = move || async move {
            match command {
                Some(command) => command.run(&shell).await,
                None => shell.run_input("the terminal", input.as_bytes()).await,
            }
        };
        if let Err(failure) = terminate::deferred(|| interrupt::run_cancellable(work)) {
            eprintln!("Error: {failure}");
        }
    }
}
