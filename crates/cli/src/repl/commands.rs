//! The shell's own commands, which start with a backslash.

use std::io::{self, Write};

use datafusion::arrow::util::display::array_value_to_string;
use headwater::{Error, ErrorKind, Headwater};
use itertools::Itertools;

use crate::failure::Failure;
use crate::shell::Shell;

const HELP: &str = "\
\\d            list tables and views
\\d TABLE      show a table's columns
\\d+ TABLE     show its definition, with keys and options
\\l            list the databases
\\h            list the procedures
\\h PROCEDURE  show a procedure's arguments, and an example
\\?            show this help
\\q            leave, as Ctrl-D does

Tab completes a name. Ctrl-R searches the history. Ctrl-C cancels the statement.";

const LIST_TABLES: &str = "\
    SELECT table_schema AS database, table_name AS name, table_type AS type
    FROM information_schema.tables WHERE table_schema <> 'information_schema' ORDER BY 1, 2";

#[derive(Debug, PartialEq)]
pub enum Command {
    Quit,
    Help,
    Sql(String),
    Procedures(Option<String>),
    Unknown(String),
}

/// A row of `procedures()`.
pub struct Procedure {
    pub name: String,
    pub arguments: String,
    description: String,
    example: String,
}

impl Command {
    /// `None` if the input is SQL.
    pub fn parse(input: &str) -> Option<Self> {
        let input = input.trim().trim_end_matches(';').trim_end();
        let (name, argument) = input.split_once(char::is_whitespace).unwrap_or((input, ""));
        Some(match (name.to_lowercase().as_str(), argument.trim()) {
            ("\\q" | "quit" | "exit", "") => Self::Quit,
            ("\\?" | "help", "") => Self::Help,
            ("\\d" | "\\d+" | "\\dt", "") => Self::Sql(LIST_TABLES.to_owned()),
            ("\\d", table) => Self::Sql(format!("DESCRIBE {table}")),
            ("\\d+", table) => Self::Sql(format!("SHOW CREATE TABLE {table}")),
            ("\\l", "") => Self::Sql("SHOW DATABASES".to_owned()),
            ("\\h", "") => Self::Procedures(None),
            ("\\h" | "help", procedure) => Self::Procedures(Some(procedure.to_lowercase())),
            (name, _) if name.starts_with('\\') => Self::Unknown(input.to_owned()),
            _ => return None,
        })
    }

    pub async fn run(self, shell: &Shell) -> Result<(), Failure> {
        let unknown = |what: String| Error::new(ErrorKind::Invalid, format!("there is no {what}"));
        let text = match self {
            Self::Quit => return Ok(()),
            Self::Sql(sql) => return shell.run_statement(&sql).await,
            Self::Unknown(name) => Err(unknown(format!("command {name}: \\? lists them")))?,
            Self::Help => HELP.to_owned(),
            Self::Procedures(None) => {
                let line = |one: &Procedure| format!("{:21}{}", one.name, one.description);
                procedures(&shell.db).await?.iter().map(line).join("\n")
            }
            Self::Procedures(Some(wanted)) => {
                let mut all = procedures(&shell.db).await?.into_iter();
                let Procedure { name, arguments, description, example } = all
                    .find(|one| one.name == wanted.trim_start_matches("sys."))
                    .ok_or_else(|| unknown(format!("procedure '{wanted}': \\h lists them")))?;
                format!("CALL {name}({arguments})\n\n{description}\n\n    {example};")
            }
        };
        writeln!(io::stdout(), "{text}\n").map_err(Failure::Output)
    }
}

pub async fn procedures(db: &Headwater) -> headwater::Result<Vec<Procedure>> {
    let query = "SELECT name, arguments, description, example FROM procedures()";
    let mut all = Vec::new();
    for batch in db.sql(query).await?.collect().await? {
        for row in 0..batch.num_rows() {
            let cell = |column| array_value_to_string(batch.column(column), row);
            let (name, arguments, description, example) = (cell(0)?, cell(1)?, cell(2)?, cell(3)?);
            all.push(Procedure { name, arguments, description, example });
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_told_from_sql() {
        let sql = |text: &str| Some(Command::Sql(text.to_owned()));
        assert_eq!(Command::parse(" \\d  shop.\"My Table\"; "), sql("DESCRIBE shop.\"My Table\""));
        assert_eq!(Command::parse("\\dt"), sql(LIST_TABLES));
        assert_eq!(Command::parse("\\l"), sql("SHOW DATABASES"));
        assert_eq!(Command::parse("EXIT;"), Some(Command::Quit));
        assert_eq!(Command::parse("\\h Flush"), Some(Command::Procedures(Some("flush".into()))));
        assert_eq!(Command::parse("\\x"), Some(Command::Unknown("\\x".into())));
        assert_eq!(Command::parse("SELECT '\\d'"), None);
    }
}
