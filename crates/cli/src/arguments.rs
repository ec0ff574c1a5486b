//! The command line.

use std::path::PathBuf;

use clap::{ArgMatches, Parser, Subcommand};
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::MaxRows;
use itertools::Itertools;

use crate::ingest::IngestArgs;
use crate::size::parse_size;
use crate::tail::Tail;

/// SQL on Apache Paimon tables. With neither -c nor -f, it reads statements from standard input.
#[derive(Debug, Parser)]
#[command(version)]
pub struct Arguments {
    /// A folder, or an s3://, gs:// or az:// URL. The first write creates it
    #[arg(long, global = true, value_name = "DIR|URL", default_value = "./warehouse")]
    pub warehouse: String,

    /// Refuse every statement that would change a table
    #[arg(long, global = true)]
    pub read_only: bool,

    /// The local folder for the logs of realtime tables [default: .realtime in a local warehouse]
    #[arg(long, global = true, value_name = "DIR")]
    pub realtime_dir: Option<PathBuf>,

    /// Print results only, without row counts and times
    #[arg(short, long, global = true)]
    pub quiet: bool,

    /// How results are printed. Automatic is a table on a terminal, and CSV elsewhere
    #[arg(long, global = true, value_enum, ignore_case = true, default_value_t = PrintFormat::Automatic)]
    pub format: PrintFormat,

    /// The most rows that a table shows, or 'inf'
    #[arg(long, default_value = "40")]
    pub maxrows: MaxRows,

    /// The memory that sorts, merges and joins may use before they spill, such as 2g [default: about
    /// three quarters of the machine's or the container's]
    #[arg(short, long, global = true, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,

    /// Run queries on these workers. Their token is in HEADWATER_WORKER_TOKEN
    #[arg(long, global = true, value_name = "URL,URL", value_delimiter = ',')]
    pub workers: Vec<String>,

    /// Run these statements, then exit. May be repeated
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,

    /// Run the statements of this file, then exit. May be repeated
    #[arg(short, long, value_name = "FILE")]
    file: Vec<PathBuf>,

    #[command(subcommand)]
    pub tool: Option<Tool>,
}

#[derive(Debug, Subcommand)]
pub enum Tool {
    /// Load files or a stream into a table
    Ingest(Box<IngestArgs>),
    /// Serve the warehouse to PostgreSQL clients, and maintain its tables
    Serve(Box<crate::serve::Serve>),
    /// Print a table's changes as they commit
    Tail(Tail),
    /// Print the verifier of a password, for the file of `serve --users`
    Verifier,
    /// Run parts of other processes' queries on this warehouse
    Worker(crate::worker::Worker),
}

pub enum Script {
    Command(String),
    File(PathBuf),
}

impl Arguments {
    pub fn memory_limit(&self) -> Option<usize> {
        self.memory_limit.or_else(headwater::default_memory_limit)
    }

    pub fn serve(&self) -> Option<&crate::serve::Serve> {
        if let Some(Tool::Serve(serve)) = &self.tool { Some(serve) } else { None }
    }

    /// Every `-c` and `-f`, in the order in which they were given.
    pub fn scripts(&self, matches: &ArgMatches) -> Vec<Script> {
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let commands = places("command").zip(self.command.iter().cloned().map(Script::Command));
        let files = places("file").zip(self.file.iter().cloned().map(Script::File));
        commands.merge_by(files, |a, b| a.0 < b.0).map(|(_, script)| script).collect()
    }
}
