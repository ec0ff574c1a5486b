//! The extended protocol: `Parse`, `Bind`, `Describe`, `Execute` and `Close`.

use std::sync::Arc;

use bytes::BufMut;
use headwater::{Error, Parameter, Result};
use headwater_base::sqlstate;
use itertools::Itertools;
use pgwire::messages::PgWireFrontendMessage as Message;
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
};

use super::Connection;
use super::execute::Request;
use super::portal::{self, Portal, State};
use crate::errors::{changed_result, error, misuse, no_portal, no_statement, protocol_violation};
use crate::limits::{KEPT_BYTES, KEPT_COUNT};
use crate::statement::{Heading, Kind, Statement, statements_of};
use crate::values::{Format, Reading, null};

impl Connection {
    pub(super) fn parse(&mut self, message: Parse) -> Result<()> {
        let name = message.name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        } else {
            self.check_name_is_free(&name)?;
            self.check_room(message.query.len())?;
        }
        let text = statements_of(&message.query)?.into_iter().at_most_one().map_err(|_| {
            error(
                sqlstate::SYNTAX_ERROR,
                "cannot insert multiple commands into a prepared statement",
            )
        })?;
        let statement = self.session.parse(text, message.type_oids, &self.runner)?;
        self.statements.insert(name, statement.into());
        self.output.put(ParseComplete::new())
    }

    pub(super) fn check_name_is_free(&self, name: &str) -> Result<()> {
        match self.statements.contains_key(name) || self.session.prepared.contains_key(name) {
            true => Err(error(
                sqlstate::DUPLICATE_PREPARED_STATEMENT,
                format!("prepared statement '{name}' already exists"),
            )),
            false => Ok(()),
        }
    }

    /// Refuses to keep one more statement or portal for a session that has too many.
    pub(super) fn check_room(&self, bytes: usize) -> Result<()> {
        let statements = self.statements.iter().map(|(name, own)| name.len() + own.bytes);
        let portals = self.portals.iter().map(|(name, own)| name.len() + own.bytes);
        let all = statements.chain(portals).chain(self.session.prepared.values().copied());
        match all.fold((0, bytes), |(count, total), own| (count + 1, total + own)) {
            (..KEPT_COUNT, ..=KEPT_BYTES) => Ok(()),
            _ => Err(error(
                sqlstate::PROGRAM_LIMIT_EXCEEDED,
                format!(
                    "a session keeps at most {KEPT_COUNT} statements and portals, of {} MiB: close some",
                    KEPT_BYTES >> 20
                ),
            )),
        }
    }

    pub(super) async fn bind(&mut self, message: Bind) -> Result<()> {
        let (name, statement) =
            (message.portal_name.unwrap_or_default(), self.statement(message.statement_name)?);
        let bytes =
            statement.bytes + message.parameters.iter().flatten().map(|it| it.len()).sum::<usize>();
        if !name.is_empty() {
            self.check_new_portal(&name, bytes)?;
        }
        if statement.known_parameters().is_none() {
            self.runner.take_turn().await;
        }
        let readings = self.parameters_of(&statement)?;
        if readings.len() != message.parameters.len() {
            let (wanted, given) = (readings.len(), message.parameters.len());
            return Err(misuse(format!(
                "the statement has {wanted} parameter(s), but got {given} value(s)"
            )));
        }
        let formats = Format::all(&message.parameter_format_codes, readings.len())?;
        let value =
            |at: usize| match (&message.parameters[at], statement.foreign_type(at), formats[at]) {
                (None, ..) => Ok(null()),
                (_, Some(oid), Format::Binary) => {
                    Err(Error::unsupported(format!("the type {oid} is not known: send its text")))
                }
                (Some(bytes), _, format) => readings[at].read(bytes, format),
            };
        let values = (0..readings.len())
            .map(|at| value(at).map_err(|e| e.context(format_args!("${}", at + 1))));
        let values = values.try_collect()?;
        let portal = Portal::new(statement, values, message.result_column_format_codes);
        self.portals.insert(name, Portal { bytes, ..portal });
        self.output.put(BindComplete::new())
    }

    pub(super) fn check_new_portal(&self, name: &str, bytes: usize) -> Result<()> {
        match self.portals.contains_key(name) {
            true => {
                Err(error(sqlstate::DUPLICATE_CURSOR, format!("cursor '{name}' already exists")))
            }
            false => self.check_room(bytes),
        }
    }

    fn statement(&self, name: Option<String>) -> Result<Arc<Statement>> {
        let name = name.unwrap_or_default();
        self.statements.get(&name).cloned().ok_or_else(|| no_statement(&name))
    }

    fn parameters_of<'a>(&mut self, statement: &'a Statement) -> Result<&'a [Reading]> {
        if let Some(known) = statement.known_parameters() {
            return Ok(known);
        }
        let infer = async { Ok(statement.parameters().await) };
        self.runner.run(self.session.statement_limit(), self.input.hangup(), infer)
    }

    pub(super) async fn describe(&mut self, message: Describe) -> Result<()> {
        match message.target_type {
            b'S' => self.describe_statement(&*self.statement(message.name)?).await,
            b'P' => self.describe_portal(message.name.unwrap_or_default()).await,
            _ => Err(protocol_violation("only a statement or a portal can be described")),
        }
    }

    async fn describe_statement(&mut self, statement: &Statement) -> Result<()> {
        self.runner.take_turn().await;
        let readings = self.parameters_of(statement)?;
        let examples = readings.iter().map(Reading::example).collect_vec();
        let headings = self.headings(statement, &examples)?;
        *statement.told.lock() = Some(Heading::types(headings.as_deref()));
        self.output.put_with(b't', |out| {
            out.put_u16(readings.len() as u16);
            let oid =
                |(at, own): (usize, &Reading)| statement.foreign_type(at).unwrap_or(own.of.oid());
            readings.iter().enumerate().for_each(|parameter| out.put_u32(oid(parameter)));
            Ok(())
        })?;
        portal::describe(headings.as_deref(), &[], &mut self.output)
    }

    async fn describe_portal(&mut self, name: String) -> Result<()> {
        // Most clients run it next, and one plan then does for both.
        self.wait_for_message().await?;
        if self.input.next_executes(&name)
            && let Message::Execute(message) = self.input.take()?
        {
            return self.execute_portal(message, true).await;
        }
        let mut portal = self.portals.remove(&name).ok_or_else(|| no_portal(&name))?;
        let headings = match &portal.state {
            State::Rows(rows, _) => Some(rows.headings.clone()),
            _ => {
                let headings = self.headings(&portal.statement, &portal.values)?;
                headings.map(|found| self.as_told(&portal, found)).transpose()?
            }
        };
        portal::describe(headings.as_deref(), &portal.formats, &mut self.output)?;
        portal.told = Some(Heading::types(headings.as_deref()));
        self.portals.insert(name, portal);
        Ok(())
    }

    /// The columns of a statement that has not run, unless it gives no rows.
    pub(super) fn headings(
        &mut self,
        statement: &Statement,
        values: &[Parameter],
    ) -> Result<Option<Vec<Heading>>> {
        let schema = match &statement.kind {
            Kind::Engine(query) => self.runner.run(
                self.session.statement_limit(),
                self.input.hangup(),
                query.describe(values),
            )?,
            Kind::Show(name) => Some(self.session.catalog.show(name.as_deref())?.schema()),
            Kind::Fetch { name, gives_rows: true, .. }
                if let Some(Portal { state: State::Rows(rows, _), .. }) =
                    self.portals.get(name) =>
            {
                return Ok(Some(rows.headings.clone()));
            }
            _ => None,
        };
        schema.map(|schema| Heading::all(&schema)).transpose()
    }

    /// The columns that a portal has, in the types that its client already expects.
    ///
    /// The value of a parameter may give a column another type than an example did, and is then
    /// cast. A table that has changed must not pass so.
    pub(super) fn as_told(
        &mut self,
        portal: &Portal,
        mut found: Vec<Heading>,
    ) -> Result<Vec<Heading>> {
        let statement = &portal.statement;
        let told = portal.told.clone().or_else(|| statement.told.lock().clone());
        let Some(told) = told.filter(|told| !found.iter().map(|own| &own.of).eq(told)) else {
            return Ok(found);
        };
        let examples = self.parameters_of(statement)?.iter().map(Reading::example).collect_vec();
        if found.len() != told.len()
            || Heading::types(self.headings(statement, &examples)?.as_deref()) != told
        {
            return Err(changed_result());
        }
        found.iter_mut().zip(told).for_each(|(heading, of)| heading.of = of);
        Ok(found)
    }

    pub(super) async fn execute_portal(&mut self, message: Execute, describes: bool) -> Result<()> {
        let name = message.name.unwrap_or_default();
        let mut portal = self.portals.remove(&name).ok_or_else(|| no_portal(&name))?;
        // A write that is all of its transaction commits by itself, and is redone after a conflict.
        if portal.statement.may_write() {
            self.wait_for_message().await?;
        }
        let rows = u64::try_from(message.max_rows).ok().filter(|rows| *rows > 0);
        let request =
            Request { rows, describes, is_last: self.input.next_is_sync(), is_simple: false };
        self.execute(&mut portal, request).await?;
        self.keep_portal(name, portal)
    }

    pub(super) fn close(&mut self, message: Close) -> Result<()> {
        let name = message.name.unwrap_or_default();
        match message.target_type {
            b'S' => drop(self.statements.remove(&name)),
            b'P' => drop(self.portals.remove(&name)),
            _ => return Err(protocol_violation("only a statement or a portal can be closed")),
        }
        self.output.put(CloseComplete::new())
    }
}
