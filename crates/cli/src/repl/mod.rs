//! The interactive shell. An error or Ctrl-C ends the statement, not the session.

mod commands;
mod complete;
mod helper;
mod highlight;
mod history;
mod terminate;

use std::io;

use rustyline::error::ReadlineError;
use rustyline::{CompletionType, Config};

use self::commands::Command;
use self::helper::Helper;
use self::history::{Editor, History};
use crate::failure::Failure;
use crate::interrupt::run_cancellable;
use crate::shell::Shell;

pub fn run(shell: &Shell) -> Result<(), Failure> {
    let unreadable = |cause| Failure::Input("the terminal".to_owned(), cause);
    let broken = |cause| unreadable(io::Error::other(cause));
    terminate::watch(shell.db.clone()).map_err(unreadable)?;
    let config = Config::builder().completion_type(CompletionType::List);
    let config = config.max_history_size(history::MAX_ENTRIES).map_err(broken)?;
    let mut editor = Editor::with_config(config.build()).map_err(broken)?;
    editor.set_helper(Some(Helper { db: shell.db.clone() }));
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
                None => shell.run_typed(&input).await,
            }
        };
        terminate::deferred(|| match run_cancellable(work) {
            Ok(()) => {}
            Err(Failure::Interrupted { has_stopped: true, .. }) => eprintln!("\nCancelled."),
            Err(Failure::Interrupted { .. }) => {
                eprintln!("\nCancelled. It stops when its present step ends.")
            }
            Err(failure) => eprintln!("Error: {failure}"),
        });
    }
}
