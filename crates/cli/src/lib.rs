//! Internals of `headwater`: its command, which the binary and the Python package both run.
//!
//! What else is public here is what the package does as the command does.

mod arguments;
mod aws_profile;
mod delimited;
mod failure;
mod ingest;
mod interrupt;
mod output;
mod panics;
mod progress;
mod repl;
mod serve;
mod shell;
mod signals;
mod size;
mod tail;
mod worker;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, IsTerminal};

use clap::{CommandFactory, FromArgMatches};
use datafusion::prelude::{SessionConfig, SessionContext};
use headwater::{Headwater, HeadwaterBuilder, Result, TransactionStatus};
use tokio::runtime::{Builder, Runtime};

use crate::arguments::{Arguments, Script, Tool};
pub use crate::aws_profile::with_aws_profile;
use crate::failure::Failure;
pub use crate::ingest::IngestArgs;
use crate::interrupt::{close_and_exit, run_cancellable};
use crate::output::Output;
pub use crate::panics::quiet_decoders;
use crate::shell::Shell;
pub use crate::shell::held_rows;
pub use crate::size::parse_size;

/// Runs the command, whose own name is the first word, and returns its exit status.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    let matches = Arguments::command().get_matches_from(words);
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if arguments.serve().is_some() {
        headwater_server::log_to_stderr();
    } else {
        let warnings =
            tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(tracing::Level::WARN);
        warnings.without_time().with_target(false).init();
    }

    let program = panics::contained(run(&arguments, arguments.scripts(&matches)));
    match runtime(&arguments) {
        Ok(runtime) => runtime.block_on(program).map_or_else(fail, |()| 0),
        Err(cause) => fail(format_args!("cannot start threads: {cause}")),
    }
}

fn fail(reason: impl Display) -> u8 {
    eprintln!("Error: {reason}");
    1
}

/// The allocator keeps some memory for each thread, so a small limit has room for few.
fn runtime(arguments: &Arguments) -> io::Result<Runtime> {
    const BYTES_PER_THREAD: usize = 64 << 20;
    let (mut builder, cores) = (Builder::new_multi_thread(), std::thread::available_parallelism());
    let threads = arguments.memory_limit().map(|limit| (limit / BYTES_PER_THREAD).max(2));
    if let Some(threads) = threads.filter(|n| cores.is_ok_and(|cores| *n < cores.get())) {
        builder.worker_threads(threads);
    }
    if arguments.serve().is_some() {
        builder.thread_stack_size(headwater_server::STACK_BYTES);
    }
    builder.enable_all().build()
}

async fn run(arguments: &Arguments, scripts: Vec<Script>) -> Result<(), Failure> {
    let db = open(arguments).await?;
    let outcome = run_on(&db, arguments, scripts).await;
    if let Err(Failure::Interrupted { interrupt, .. }) = outcome {
        close_and_exit(&db, interrupt).await;
    }
    let outcome = outcome.and_then(|()| match db.transaction_status() {
        TransactionStatus::Idle => Ok(()),
        _ => Err(Failure::OpenTransaction),
    });
    // The statements before one that failed have been acknowledged too.
    let closed = db.close().await;
    outcome.and(closed.map_err(Failure::from))
}

async fn run_on(
    db: &Headwater,
    arguments: &Arguments,
    scripts: Vec<Script>,
) -> Result<(), Failure> {
    let output = Output::new(arguments.format, arguments.maxrows, arguments.quiet);
    let shell = Shell { db: db.clone(), output };
    let Some(tool) = &arguments.tool else {
        return match scripts.is_empty() {
            true if io::stdin().is_terminal() => repl::run(&shell),
            true => run_cancellable(move || async move {
                shell.run_script("standard input", io::stdin().lock()).await
            }),
            false => run_cancellable(move || async move { run_scripts(&shell, scripts).await }),
        };
    };
    run_scripts(&shell, scripts).await?;
    if db.transaction_status() != TransactionStatus::Idle {
        return Err(Failure::OpenTransaction);
    }
    match tool {
        Tool::Ingest(ingest) => ingest.run(db, arguments.quiet).await,
        Tool::Serve(serve) => serve.run(db).await,
        Tool::Verifier => serve::print_verifier(),
        Tool::Tail(tail) => tail.run(db, output.format).await,
        Tool::Worker(worker) => worker.run(db).await,
    }
}

async fn run_scripts(shell: &Shell, scripts: Vec<Script>) -> Result<(), Failure> {
    for script in scripts {
        match script {
            Script::Command(sql) if sql.trim().contains('\n') => {
                shell.run_script("-c", sql.as_bytes()).await?
            }
            Script::Command(sql) => shell.run_typed(&sql).await?,
            Script::File(path) => {
                let name = path.display().to_string();
                let file = std::fs::File::open(&path)
                    .map_err(|cause| Failure::Input(name.clone(), cause))?;
                shell.run_script(&name, file).await?;
            }
        }
    }
    Ok(())
}

async fn open(arguments: &Arguments) -> Result<Headwater> {
    let config = SessionConfig::from_env()?
        .with_information_schema(true)
        .with_create_default_catalog_and_schema(false);
    let context = SessionContext::new_with_config(config).enable_url_table();
    let builder = Headwater::builder(&arguments.warehouse).context(context);
    let builder =
        arguments.memory_limit().into_iter().fold(builder, HeadwaterBuilder::memory_limit);
    let cache_size = arguments.serve().map(|serve| serve.cache_size(arguments.memory_limit()));
    let builder = cache_size.into_iter().fold(builder, HeadwaterBuilder::cache_size);
    let builder = with_aws_profile(builder).await;
    let builder = arguments.realtime_dir.iter().fold(builder, HeadwaterBuilder::realtime_dir);
    let builder = worker::with_token(builder.workers(&arguments.workers));
    builder.read_only(arguments.read_only).open().await
}
