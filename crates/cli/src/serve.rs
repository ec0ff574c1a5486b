//! `headwater serve`, and `headwater verifier`, which makes what its `--users` file holds.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use headwater::{Error, Headwater};
use headwater_server::{Limits, Options, Server, Tls, Users, Verifier};
use humantime::parse_duration;
use rand::distr::{Alphanumeric, SampleString};

use crate::failure::Failure;
use crate::signals::Interrupts;
use crate::size::parse_size;
use crate::worker::parse_address;

/// It is no flag, since every user of a machine can read those.
const PASSWORD: &str = "HEADWATER_PASSWORD";
const ONLY_USER: &str = "headwater";
const CACHE_BYTES: usize = 512 << 20;

#[derive(Debug, Args)]
pub struct Serve {
    /// Where to listen. Any address but a loopback one needs TLS
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:5433", value_parser = parse_address)]
    listen: SocketAddr,

    /// Serve /metrics for Prometheus and /health here, with no password
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    metrics: Option<SocketAddr>,

    /// Who may log in, and to which databases [default: the user headwater, whose password is in
    /// HEADWATER_PASSWORD or else is printed]
    #[arg(long, value_name = "FILE")]
    users: Option<PathBuf>,

    /// The server's certificate and its chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// The memory for metadata and for the rows that lookups have read [default: 512m, or a quarter
    /// of the memory limit if that is less]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    cache_size: Option<usize>,

    /// The most sessions at once
    #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,

    /// Cancel a statement that takes longer. 0 is never
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    statement_timeout: Duration,

    /// End a session that is idle for longer in a transaction, or reads nothing of a result. 0 is never
    #[arg(long, value_name = "TIME", default_value = "10min", value_parser = parse_duration)]
    idle_transaction_timeout: Duration,

    /// After SIGTERM, wait this long for statements and transactions. 0 is for ever
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = parse_duration)]
    drain_timeout: Duration,

    /// How often every table is looked at for work to flush, compact or expire
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    maintenance_interval: Duration,
}

impl Serve {
    pub fn cache_size(&self, memory_limit: Option<usize>) -> usize {
        self.cache_size.unwrap_or(CACHE_BYTES.min(memory_limit.unwrap_or(usize::MAX) / 4))
    }

    pub async fn run(&self, db: &Headwater) -> Result<(), Failure> {
        let mut interrupts = Interrupts::listen()?;
        let (users, password) = match (&self.users, given_password()?) {
            (Some(file), _) => (Users::load(file)?, None),
            (None, Some(given)) => (Users::only(ONLY_USER, &given)?, None),
            (None, None) => {
                let random = Alphanumeric.sample_string(&mut rand::rng(), 24);
                (Users::only(ONLY_USER, &random)?, Some(random))
            }
        };
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let options = Options {
            address: self.listen,
            metrics_address: self.metrics,
            users,
            tls: files.map(|(certificate, key)| Tls::load(certificate, key)).transpose()?,
            limits: Limits {
                connections: self.max_connections as usize,
                statement_time: self.statement_timeout,
                idle_transaction_time: self.idle_transaction_timeout,
                drain_time: self.drain_timeout,
            },
            maintenance_interval: self.maintenance_interval,
        };
        let server = Server::bind(db.clone(), options)?;
        let lines = [
            Some(format!("Listening on postgresql://{}", server.address()?)),
            server.metrics_address()?.map(|address| format!("Metrics on http://{address}/metrics")),
            password.map(|password| format!("Log in as {ONLY_USER}, with the password {password}")),
        ];
        let mut lines = lines.into_iter().flatten();
        lines.try_for_each(|line| writeln!(io::stdout(), "{line}")).map_err(Failure::Output)?;
        Ok(server.run(async { _ = interrupts.next().await }).await?)
    }
}

pub fn print_verifier() -> Result<(), Failure> {
    let mut password = given_password()?.unwrap_or_default();
    if password.is_empty() {
        eprint!("Password: ");
        let read = io::stdin().read_line(&mut password);
        read.map_err(|cause| Failure::Input("standard input".into(), cause))?;
        password.truncate(password.trim_end_matches(['\r', '\n']).len());
    }
    writeln!(io::stdout(), "{}", Verifier::of(&password)?).map_err(Failure::Output)
}

fn given_password() -> headwater::Result<Option<String>> {
    let given = std::env::var_os(PASSWORD).filter(|password| !password.is_empty());
    let text = given.map(|password| password.into_string()).transpose();
    text.map_err(|_| Error::invalid(format!("{PASSWORD} is not UTF-8")))
}
