//! `COPY` between a table and the client.

use std::future::pending;

use bytes::BytesMut;
use datafusion::arrow::datatypes::Schema;
use headwater::{Error, Executed, Parameter, Prepared, Result, Rows};
use headwater_base::sqlstate;
use pgwire::messages::PgWireFrontendMessage as Message;
use pgwire::messages::copy::{CopyDone, CopyInResponse, CopyOutResponse};

use super::Connection;
use super::portal;
use super::wire::{Input, Output, lost};
use crate::copy::{Batches, CopyOptions, Reader, Writer};
use crate::errors::{error, protocol_violation};
use crate::limits;
use crate::statement::Heading;
use crate::values::Column;

/// What the session calls a client's rows while it inserts them.
const INCOMING: &str = "__copy_from_stdin";

impl Connection {
    /// The rows wait, on the disk if they are many, and are then one `INSERT`.
    pub(super) fn copy_in(
        &mut self,
        table: &str,
        columns: Option<&str>,
        options: &CopyOptions,
    ) -> Result<u64> {
        let Self { input, output, session, runner, .. } = self;
        let (db, list) =
            (&session.db, columns.map(|names| format!("({names})")).unwrap_or_default());
        let copy = async {
            let query = db.prepare(format!("SELECT {} FROM {table}", columns.unwrap_or("*")))?;
            let target = query.describe(&[]).await?.ok_or_else(|| Error::no_such_table(table))?;
            let mut batches = Batches::new(&target, options.value_format());
            let mut rows = Rows::new(db, batches.schema())?;
            let (format, count) = (options.value_format() as i8, target.fields().len());
            output.put(CopyInResponse::new(format, count as i16, vec![format.into(); count]))?;
            output.flush().await?;
            let mut reader = Reader::new(options, names_of(&target))?;
            let read =
                read_rows(input, session.idle_limit(), &mut reader, &mut batches, &mut rows).await;
            read.map_err(|error| {
                error.context(format_args!("COPY {table}, line {}", reader.line))
            })?;
            db.register(INCOMING, rows)?;
            db.prepare(format!("INSERT INTO {table} {list} SELECT * FROM {INCOMING}"))?
                .execute(&[])
                .await
        };
        let executed = runner.run(session.statement_limit(), pending(), copy);
        db.unregister(INCOMING)?;
        Ok(if let Executed::Counted(_, count) = executed? { count } else { 0 })
    }

    pub(super) fn copy_out(
        &mut self,
        query: &Prepared,
        values: &[Parameter],
        options: &CopyOptions,
    ) -> Result<u64> {
        let Self { input, output, session, runner, .. } = self;
        let copy = async {
            let no_rows = || Error::unsupported("COPY takes a query, or a write with RETURNING");
            if query.command() != "SELECT" {
                query.describe(values).await?.ok_or_else(no_rows)?;
            }
            let Executed::Rows(schema, batches) = query.execute(values).await? else {
                return Err(no_rows());
            };
            let mut rows = portal::Rows::new(Heading::all(&schema)?, batches, session.zone);
            let mut writer = Writer::new(options, names_of(&schema))?;
            let (format, count) = (options.value_format() as i8, schema.fields().len());
            output.put(CopyOutResponse::new(format, count as i16, vec![format.into(); count]))?;
            // As in PostgreSQL, the start of the binary format goes with the first row.
            let mut unsent = BytesMut::new();
            writer.put_start(&mut unsent);
            if options.has_header {
                put_data(output, &mut unsent, |_| Ok(()))?;
            }
            let put = |columns: &[Column], row, output: &mut Output| {
                put_data(output, &mut unsent, |out| writer.put_row(columns, row, out))
            };
            let count = rows.each(None, output, put).await?;
            writer.put_end(&mut unsent);
            if !unsent.is_empty() {
                put_data(output, &mut unsent, |_| Ok(()))?;
            }
            output.put(CopyDone::new()).map(|()| count)
        };
        runner.run(session.statement_limit(), input.hangup(), copy)
    }
}

/// Adds a `CopyData` with what was `unsent`, and then what `fill` writes.
fn put_data(
    output: &mut Output,
    unsent: &mut BytesMut,
    fill: impl FnOnce(&mut BytesMut) -> Result<()>,
) -> Result<()> {
    output.put_with(b'd', |out| {
        out.extend_from_slice(unsent);
        unsent.clear();
        fill(out)
    })
}

async fn read_rows(
    input: &mut Input,
    patience: std::time::Duration,
    reader: &mut Reader,
    batches: &mut Batches,
    rows: &mut Rows,
) -> Result<()> {
    loop {
        let message = tokio::select! {
            biased;
            message = input.receive() => message?,
            () = async { limits::expiry(patience).await } => return Err(lost("the client has stopped sending")),
        };
        let is_complete = match message {
            Message::CopyData(data) => reader.push(&data.data).map(|()| false)?,
            Message::CopyDone(_) => true,
            Message::CopyFail(failure) => {
                return Err(error(
                    sqlstate::QUERY_CANCELED,
                    format!("the client gave up: {}", failure.message),
                ));
            }
            // A client sends them before it knows that the statement is a `COPY`.
            Message::Flush(_) | Message::Sync(_) => continue,
            _ => return Err(protocol_violation("this message has no place in a COPY")),
        };
        while let Some(row) = reader.next_row(is_complete)? {
            if batches.push(row)? {
                rows.push(batches.take()?)?;
            }
        }
        if is_complete {
            return rows.push(batches.take()?);
        }
    }
}

fn names_of(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| field.name().clone()).collect()
}
