//! Runs a portal, for either protocol, and sends what comes of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use headwater::{Error, Executed, Parameter, Prepared, Result, TransactionStatus};
use headwater_base::quote::quoted;
use headwater_base::sqlstate;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};

use super::Connection;
use super::portal::{self, Portal, Rows, State};
use crate::errors::{error, no_portal, no_statement};
use crate::limits::OPEN_PORTALS;
use crate::statement::{Heading, Kind};

/// How a portal is to run.
#[derive(Clone, Copy)]
pub struct Request {
    /// The most that it is to give now.
    pub rows: Option<u64>,
    /// Whether the client is to be told of its columns first.
    pub describes: bool,
    /// Whether no other statement was sent along after it.
    pub is_last: bool,
    pub is_simple: bool,
}

/// What is left to do once a statement has been started.
enum Started {
    Tag(String),
    /// The portal has rows. If they are `at_hand`, giving them is no work.
    Rows {
        at_hand: bool,
    },
}

impl Connection {
    pub(super) async fn execute(&mut self, portal: &mut Portal, request: Request) -> Result<()> {
        let started = Instant::now();
        let outcome = self.give_result(portal, request).await;
        self.runner.seat.shared.metrics.count_statement(started.elapsed());
        outcome
    }

    async fn give_result(&mut self, portal: &mut Portal, request: Request) -> Result<()> {
        let statement = Arc::clone(&portal.statement);
        let (no_data, limit) =
            (request.describes && !request.is_simple, self.session.statement_limit());
        if !matches!(statement.kind, Kind::Engine(_) | Kind::Empty) || portal.is_open() {
            self.session.check_usable()?;
        }
        if statement.may_write() && !request.is_last {
            self.session.db.begin_implicit_transaction();
        }
        if no_data
            && matches!(statement.kind, Kind::Empty | Kind::CopyIn { .. } | Kind::CopyOut { .. })
        {
            portal::describe(None, &[], &mut self.output)?;
        }
        let began = Instant::now();
        let started = match (&portal.state, &statement.kind) {
            (State::Rows(..), _) => Started::Rows { at_hand: false },
            (_, Kind::Empty) => return self.output.put(EmptyQueryResponse::new()),
            (State::Done, _) => return Err(Error::invalid("the portal has run: bind it again")),
            (_, Kind::Fetch { name, count, gives_rows }) => {
                return self.fetch(portal, name, *count, *gives_rows, request);
            }
            (_, Kind::CopyIn { table, columns, options }) => {
                portal.state = State::Done;
                let count = self.copy_in(table, columns.as_deref(), options)?;
                return self.complete(format!("COPY {count}"));
            }
            (_, Kind::CopyOut { query, options }) => {
                portal.state = State::Done;
                let count = self.copy_out(query, &portal.values, options)?;
                return self.complete(format!("COPY {count}"));
            }
            (_, Kind::Engine(statement)) => self.start(portal, statement).await?,
            (_, own) => self.start_own(portal, own).await?,
        };
        let (at_hand, rows, command) = match (started, &mut portal.state) {
            (Started::Rows { at_hand }, State::Rows(rows, command)) => (at_hand, rows, command),
            (Started::Tag(tag), state) => {
                *state = State::Done;
                no_data.then(|| portal::describe(None, &[], &mut self.output)).transpose()?;
                return self.complete(tag);
            }
            _ => return Err(Error::internal("a portal has lost its rows")),
        };
        if request.describes {
            portal::describe(Some(&rows.headings), &portal.formats, &mut self.output)?;
        }
        let send = rows.send(request.rows, &portal.formats, &mut self.output);
        let count = match at_hand {
            true => send.await?,
            false => self.runner.run(left_of(limit, began), self.input.hangup(), send)?,
        };
        if !rows.has_ended() {
            return self.output.put(PortalSuspended::new());
        }
        let tag = tag_of(command, count);
        self.complete(tag)
    }

    fn complete(&mut self, tag: String) -> Result<()> {
        if self.session.catalog.has_asked_settings() {
            self.runner.finish(self.session.apply_asked_settings())?;
        }
        self.send_notices()?;
        self.output.put(CommandComplete::new(tag))
    }

    async fn start(&mut self, portal: &mut Portal, statement: &Prepared) -> Result<Started> {
        // Drivers commit on their way out of an error, which a second one would hide.
        if statement.command() == "COMMIT"
            && self.session.db.transaction_status() == TransactionStatus::Failed
        {
            self.plan_and_start(&self.session.db.prepare("ROLLBACK")?, &[])?;
            self.runner
                .notices
                .add("a statement of the transaction had failed, so it was rolled back");
            return Ok(Started::Tag("ROLLBACK".into()));
        }
        let quick = self.runner.quickly(statement.execute_quickly(&portal.values)).await?;
        let at_hand = quick.is_some();
        let executed = match quick {
            Some(executed) => executed,
            None => {
                self.runner.take_turn().await;
                self.plan_and_start(statement, &portal.values)?
            }
        };
        Ok(match executed {
            Executed::Done => Started::Tag(statement.command().to_owned()),
            Executed::Counted(command, count) => Started::Tag(tag_of(command, count)),
            Executed::Rows(schema, batches) => {
                self.open(portal, &schema, batches, statement.command())?;
                Started::Rows { at_hand }
            }
        })
    }

    pub(super) fn plan_and_start(
        &mut self,
        statement: &Prepared,
        values: &[Parameter],
    ) -> Result<Executed> {
        let was_open = self.session.db.transaction_status() != TransactionStatus::Idle;
        let executed = match statement.command() {
            // Its client could not learn what became of its rows.
            "COMMIT" | "ROLLBACK" => self.runner.finish(statement.execute(values)),
            _ => self.runner.run(
                self.session.statement_limit(),
                self.input.hangup(),
                statement.execute(values),
            ),
        };
        if was_open && self.session.db.transaction_status() == TransactionStatus::Idle {
            self.after_transaction()?;
        }
        executed
    }

    fn open(
        &mut self,
        portal: &mut Portal,
        schema: &Schema,
        batches: BoxStream<'static, Result<RecordBatch>>,
        command: &str,
    ) -> Result<()> {
        let rows =
            Rows::new(self.as_told(portal, Heading::all(schema)?)?, batches, self.session.zone);
        portal.state = State::Rows(rows.into(), command.to_owned());
        Ok(())
    }

    async fn start_own(&mut self, portal: &mut Portal, statement: &Kind) -> Result<Started> {
        let Self { runner, session, statements, portals, .. } = self;
        let tag = match statement {
            Kind::Set { name, value, is_local } => {
                runner.finish(session.set(name, value.as_deref(), *is_local)).map(|()| "SET")?
            }
            Kind::Reset(Some(name)) => {
                runner.finish(session.set(name, None, false)).map(|()| "RESET")?
            }
            Kind::Reset(None) => runner.finish(session.reset_all()).map(|()| "RESET")?,
            Kind::Show(name) => {
                let batch = session.catalog.show(name.as_deref())?;
                self.open(portal, &batch.schema(), stream::iter([Ok(batch)]).boxed(), "SHOW")?;
                return Ok(Started::Rows { at_hand: true });
            }
            Kind::Prepare(name, statement) => {
                self.check_name_is_free(name)?;
                self.check_room(portal.bytes)?;
                self.plan_and_start(statement, &[])?;
                self.session.prepared.insert(name.clone(), portal.bytes);
                "PREPARE"
            }
            Kind::Deallocate(Some(name)) if statements.remove(name).is_some() => "DEALLOCATE",
            Kind::Deallocate(Some(name)) if !session.prepared.contains_key(name) => {
                return Err(no_statement(name));
            }
            Kind::Deallocate(name) => {
                statements.retain(|own, _| name.is_some() || own.is_empty());
                let is_meant =
                    |own: &String, _: &mut _| name.as_ref().is_none_or(|name| name == own);
                for (own, _) in session.prepared.extract_if(.., is_meant) {
                    runner.finish(session.db.sql(&format!("DEALLOCATE {}", quoted(&own))))?;
                }
                if name.is_some() { "DEALLOCATE" } else { "DEALLOCATE ALL" }
            }
            Kind::Close(Some(name)) => {
                portals.remove(name).map(|_| "CLOSE CURSOR").ok_or_else(|| no_portal(name))?
            }
            Kind::Close(None) => {
                portals.clear();
                "CLOSE CURSOR ALL"
            }
            Kind::DiscardAll => {
                *session = runner.finish(session.renewed(&runner.seat))?;
                (*statements, *portals) = Default::default();
                "DISCARD ALL"
            }
            Kind::Declare { name, is_binary, is_held, query } => {
                if !is_held && session.db.transaction_status() == TransactionStatus::Idle {
                    let refusal =
                        "a cursor is part of a transaction: BEGIN first, or add WITH HOLD";
                    return Err(error(sqlstate::NO_ACTIVE_SQL_TRANSACTION, refusal));
                }
                self.check_new_portal(name, portal.bytes)?;
                let (values, formats) =
                    (std::mem::take(&mut portal.values), vec![(*is_binary).into()]);
                let mut cursor =
                    Portal { is_held: *is_held, ..Portal::new(Arc::clone(query), values, formats) };
                if let Kind::Engine(query) = &query.kind {
                    self.start(&mut cursor, query).await?;
                }
                self.keep_portal(name.clone(), cursor).map(|()| "DECLARE CURSOR")?
            }
            Kind::Idle(tag) => tag,
            _ => return Err(Error::internal("a statement is not the server's own")),
        };
        Ok(Started::Tag(tag.to_owned()))
    }

    pub(super) fn keep_portal(&mut self, name: String, portal: Portal) -> Result<()> {
        if portal.is_open()
            && self.portals.values().filter(|own| own.is_open()).count() >= OPEN_PORTALS
        {
            let message =
                format!("a session reads at most {OPEN_PORTALS} results at once: close some");
            return Err(error(sqlstate::PROGRAM_LIMIT_EXCEEDED, message));
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    fn fetch(
        &mut self,
        portal: &Portal,
        name: &str,
        count: Option<u64>,
        gives_rows: bool,
        request: Request,
    ) -> Result<()> {
        let mut cursor = self.portals.remove(name).ok_or_else(|| no_portal(name))?;
        let State::Rows(rows, _) = &mut cursor.state else { return Err(no_portal(name)) };
        let formats = if request.is_simple { &cursor.formats } else { &portal.formats };
        let (output, limit) = (&mut self.output, self.session.statement_limit());
        if request.describes && (gives_rows || !request.is_simple) {
            portal::describe(gives_rows.then_some(&rows.headings), formats, output)?;
        }
        let count = count.into_iter().chain(request.rows).min();
        let tag = match gives_rows {
            true => format!(
                "FETCH {}",
                self.runner.run(limit, self.input.hangup(), rows.send(count, formats, output))?
            ),
            false => {
                let skip = rows.each(count, output, |_, _, _| Ok(()));
                format!("MOVE {}", self.runner.run(limit, self.input.hangup(), skip)?)
            }
        };
        self.portals.insert(name.to_owned(), cursor);
        self.complete(tag)
    }
}

/// What a statement that `began` then has left of its time.
fn left_of(limit: Duration, began: Instant) -> Duration {
    // Zero would be no limit.
    if limit.is_zero() {
        limit
    } else {
        limit.saturating_sub(began.elapsed()).max(Duration::from_nanos(1))
    }
}

fn tag_of(command: &str, rows: u64) -> String {
    match command {
        // The 0 was once the id of the row.
        "INSERT" => format!("INSERT 0 {rows}"),
        "UPDATE" | "DELETE" | "MERGE" => format!("{command} {rows}"),
        "CALL" | "EXPLAIN" | "SHOW" | "VACUUM" => command.to_owned(),
        _ => format!("SELECT {rows}"),
    }
}
