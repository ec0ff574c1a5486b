//! A connection's session in the engine, and the settings that the two share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::timezone::Tz;
use headwater::{Access, Error, Headwater, Result, TransactionStatus};
use headwater_base::quote::{literal, quoted};
use headwater_base::script;
use headwater_base::sqlstate;
use itertools::Itertools;

use super::runner::Runner;
use crate::errors::error;
use crate::limits::{Limits, shorter};
use crate::pg_catalog::{Identity, PgCatalog};
use crate::settings::{SEARCH_PATH, Settings, TIME_ZONE, spelling_of};
use crate::shared::Seat;
use crate::statement::Statement;

/// A longer text is parsed on a thread of its own.
const SHORT_SQL: usize = 16 << 10;

pub struct Session {
    pub db: Headwater,
    pub catalog: Arc<PgCatalog>,
    pub zone: Tz,
    /// The names that SQL's `PREPARE` has given, with the bytes of their statements.
    pub prepared: BTreeMap<String, usize>,
    limits: Limits,
    /// What `RESET` returns to.
    initial: Settings,
    /// What `SET LOCAL` has replaced.
    replaced: BTreeMap<String, String>,
    /// What the client was last told, and whether that may no longer hold.
    told: BTreeMap<String, String>,
    has_changed: bool,
}

impl Session {
    /// `parameters` are those of the startup message.
    pub async fn start(
        seat: &Seat,
        access: Access,
        mut parameters: BTreeMap<String, String>,
    ) -> Result<Self> {
        let user = parameters.remove("user").unwrap_or_default();
        let database = parameters.remove("database").unwrap_or(user.clone());
        if parameters
            .remove("replication")
            .is_some_and(|mode| !["off", "false", "0"].contains(&&*mode))
        {
            return Err(Error::unsupported("the server has no replication: read changes in SQL"));
        }
        let options = settings_in(&parameters.remove("options").unwrap_or_default())?;
        parameters.retain(|name, _| !name.starts_with("_pq_."));
        let mut session =
            Self::open(seat, Identity { user, database, access, id: seat.id }).await?;
        for (name, value) in options.into_iter().chain(parameters) {
            session.set(&name, Some(&value), false).await?;
        }
        session.initial = session.catalog.settings().clone();
        Ok(session)
    }

    async fn open(seat: &Seat, identity: Identity) -> Result<Self> {
        let db = seat.shared.db.session_for(&identity.user, identity.access.clone())?;
        let may_stay = identity.access.may_read(&db.current_database());
        if !may_stay && let Some(first) = db.databases().await?.first() {
            db.sql(&format!("USE {}", quoted(first))).await?;
        }
        let (prepared, replaced, told, initial) = Default::default();
        let (catalog, zone) = (PgCatalog::install(&db, identity)?, "UTC".parse()?);
        let limits = seat.shared.limits;
        Ok(Self { db, catalog, zone, prepared, limits, initial, replaced, told, has_changed: true })
    }

    /// One that has nothing but the settings of the login.
    pub async fn renewed(&self, seat: &Seat) -> Result<Self> {
        if self.db.transaction_status() != TransactionStatus::Idle {
            return Err(error(
                sqlstate::ACTIVE_SQL_TRANSACTION,
                "DISCARD ALL cannot run in a transaction",
            ));
        }
        let mut session = Self::open(seat, self.catalog.identity().clone()).await?;
        (session.initial, session.told) = (self.initial.clone(), self.told.clone());
        session.reset_all().await.map(|()| session)
    }

    pub fn parse(
        &self,
        text: Option<script::Statement>,
        declared: Vec<u32>,
        runner: &Runner,
    ) -> Result<Statement> {
        let is_short = text.as_ref().is_none_or(|statement| statement.text.len() <= SHORT_SQL);
        let prepare = |sql| Ok(self.db.prepare(sql)?.with_rewriter(Arc::clone(&self.catalog) as _));
        let parse = || Statement::parse(text, declared, &prepare);
        if is_short { parse() } else { runner.finish(async { parse() }) }
    }

    pub fn statement_limit(&self) -> Duration {
        shorter(self.catalog.timeouts().0, self.limits.statement_time)
    }

    pub fn idle_limit(&self) -> Duration {
        shorter(self.catalog.timeouts().1, self.limits.idle_transaction_time)
    }

    /// Refuses a statement of the server's own, as the engine refuses its.
    pub fn check_usable(&self) -> Result<()> {
        match self.db.transaction_status() {
            TransactionStatus::Failed => Err(error(
                sqlstate::IN_FAILED_SQL_TRANSACTION,
                "a statement of this transaction has failed, so no other runs: ROLLBACK",
            )),
            _ => Ok(()),
        }
    }

    /// `None` is the value that it had after the login.
    pub async fn set(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result<()> {
        let name = match spelling_of(name)? {
            name if name == "datafusion.execution.time_zone" => TIME_ZONE.to_owned(),
            name => name,
        };
        if name.starts_with("datafusion.") {
            let name = name.split('.').map(quoted).join(".");
            let sql = value.map_or(format!("RESET {name}"), |value| {
                format!("SET {name} = {}", literal(value))
            });
            return self.db.sql(&sql).await.map(drop);
        }
        let before = self.catalog.settings().get(&name).unwrap_or_default().to_owned();
        let mut value = value.unwrap_or(self.initial.get(&name).unwrap_or_default()).to_owned();
        if name == TIME_ZONE && value != before {
            self.db.sql(&format!("SET TIME ZONE {}", literal(&zone_named(&value)))).await?;
            let zone = self.db.context().copied_config().options().execution.time_zone.clone();
            self.zone = zone.as_deref().unwrap_or("UTC").parse()?;
        } else if name == SEARCH_PATH {
            self.search(&value).await?;
            value = self.db.current_database();
        }
        self.catalog.settings().set(&name, &value)?;
        self.has_changed = true;
        match is_local {
            true => drop(self.replaced.entry(name).or_insert(before)),
            false => drop(self.replaced.remove(&name)),
        }
        Ok(())
    }

    /// Makes the first of these databases that is there the current one.
    async fn search(&self, path: &str) -> Result<()> {
        let name = |item: &str| match item
            .trim()
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
        {
            Some(inner) => inner.replace("\"\"", "\""),
            None => item.trim().to_owned(),
        };
        let (names, known) = (path.split(',').map(name).collect_vec(), self.db.databases().await?);
        // What PostgreSQL always has.
        let is_usual = |name: &String| {
            ["", "$user", "public", "pg_catalog", "pg_temp"].contains(&name.as_str())
        };
        let Some(first) = names
            .iter()
            .find(|name| known.contains(name))
            .or(names.iter().find(|name| !is_usual(name)))
        else {
            return Ok(());
        };
        self.db.sql(&format!("USE {}", quoted(first))).await.map(drop)
    }

    pub async fn reset_all(&mut self) -> Result<()> {
        let (present, initial) = (self.catalog.settings().clone(), self.initial.clone());
        let all: BTreeSet<_> = present.all().chain(initial.all()).map(|(name, _)| name).collect();
        for name in all.into_iter().filter(|name| present.get(name).ok() != initial.get(name).ok())
        {
            self.set(name, None, false).await?;
        }
        Ok(())
    }

    /// Takes over what `set_config` has asked for.
    pub async fn apply_asked_settings(&mut self) -> Result<()> {
        for (name, value, is_local) in self.catalog.take_asked_settings() {
            self.set(&name, Some(&value), is_local).await?;
        }
        Ok(())
    }

    pub fn has_local_settings(&self) -> bool {
        !self.replaced.is_empty()
    }

    pub async fn end_local_settings(&mut self) -> Result<()> {
        for (name, value) in std::mem::take(&mut self.replaced) {
            self.set(&name, Some(&value), false).await?;
        }
        Ok(())
    }

    /// Those that the client is to be told of.
    pub fn take_changed_settings(&mut self) -> Vec<(String, String)> {
        if !std::mem::take(&mut self.has_changed) {
            return Vec::new();
        }
        let (settings, user) = (self.catalog.settings().clone(), &self.catalog.identity().user);
        let all = settings.reported().chain([("session_authorization", user.as_str())]);
        let mut is_news = |name: &str, value: &str| {
            self.told.insert(name.into(), value.into()).as_deref() != Some(value)
        };
        all.filter(|(name, value)| is_news(name, value))
            .map(|(n, v)| (n.into(), v.into()))
            .collect()
    }
}

/// JDBC sends a fixed offset as POSIX does, where `GMT-02:00` is ahead of UTC.
fn zone_named(name: &str) -> String {
    let offset = name.strip_prefix("GMT").or(name.strip_prefix("UTC")).unwrap_or_default();
    match offset.split_at_checked(1) {
        Some((sign @ ("+" | "-"), time)) => {
            let (hours, minutes) = time.split_once(':').unwrap_or((time, "00"));
            format!("{}{hours:0>2}:{minutes}", if sign == "+" { '-' } else { '+' })
        }
        _ => name.to_owned(),
    }
}

/// Those of libpq's `options`, as in `-c search_path=sales --TimeZone=UTC`.
fn settings_in(options: &str) -> Result<Vec<(String, String)>> {
    let options = options.replace("\\ ", "\0");
    let setting = |word: &str| {
        let (name, value) =
            word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word).split_once('=')?;
        Some((name.replace('-', "_"), value.replace('\0', " ")))
    };
    let settings = options.split_whitespace().filter(|word| *word != "-c").map(setting);
    settings.collect::<Option<_>>().ok_or_else(|| {
        error(
            sqlstate::SYNTAX_ERROR,
            "a connection's options are settings, as in -c search_path=sales",
        )
    })
}
