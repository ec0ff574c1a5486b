//! The interactive shell. An error or Ctrl-C ends the statement, not the session.

use std::io;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::shell::{Failure, Shell};
use crate::statements::Splitter;

pub async fn run(shell: &Shell) -> Result<(), Failure> {
    let broken = |cause| Failure::Input("the terminal".to_owned(), cause);
    let mut editor = DefaultEditor::new().map_err(|cause| broken(io::Error::other(cause)))?;
    let mut splitter = Splitter::default();
    println!(
        "headwater {}. End each statement with ';'. Leave with \\q.",
        env!("CARGO_PKG_VERSION")
    );
    loop {
        let line = match editor.readline(if splitter.is_unfinished() { "  " } else { "> " }) {
            Ok(line)
                if !splitter.is_unfinished() && matches!(line.trim(), "\\q" | "quit" | "exit") =>
            {
                return Ok(());
            }
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                splitter = Splitter::default();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(broken(io::Error::other(cause))),
        };
        splitter.push(format!("{line}\n").as_bytes());
        while let Some(sql) = splitter.next_statement(false).map_err(broken)? {
            editor.add_history_entry(&sql).map_err(|cause| broken(io::Error::other(cause)))?;
            tokio::select! {
                outcome = shell.run_statement(&sql) => outcome.unwrap_or_else(|failure| eprintln!("Error: {failure}")),
                _ = tokio::signal::ctrl_c() => eprintln!("Cancelled."),
            }
        }
    }
}
