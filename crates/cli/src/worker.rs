//! `headwater worker`: serves the processes that name it in `--workers`.

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};

use clap::Args;
use headwater::{Headwater, HeadwaterBuilder};

use crate::failure::Failure;

#[derive(Debug, Args)]
pub struct Worker {
    /// Where to listen. It needs a shared token in HEADWATER_WORKER_TOKEN
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7700", value_parser = parse_address)]
    listen: SocketAddr,
}

impl Worker {
    /// Serves until a signal ends the process, which breaks its connections and so fails their
    /// queries. An orderly shutdown could end their streams as if they were complete.
    pub async fn run(&self, db: &Headwater) -> Result<(), Failure> {
        let worker = db.worker(self.listen).await?;
        writeln!(io::stdout(), "Listening on http://{}", worker.address())
            .map_err(Failure::Output)?;
        Ok(worker.serve().await?)
    }
}

/// The token is no flag, since every user of a machine can read those.
pub fn with_token(builder: HeadwaterBuilder) -> HeadwaterBuilder {
    match std::env::var_os("HEADWATER_WORKER_TOKEN").filter(|token| !token.is_empty()) {
        Some(token) => builder.worker_token(token.to_string_lossy()),
        None => builder,
    }
}

pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|mut found| found.next());
    found.ok_or_else(|| "use an address with a port, such as 127.0.0.1:7700".to_owned())
}
