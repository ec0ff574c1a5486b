//! One JSON object on each line: a row or a change event, bare or inside a `kcat -J` envelope.

#[cfg(test)]
mod tests;

use std::mem;
use std::ops::Range;

use headwater::{Result, RowKind};

use super::builder::{Builder, Lane, Place};
use super::debezium::{self, Debezium};
use super::text::{Block, Text, is_line_end};
use crate::ingest::IngestArgs;
use crate::ingest::args::Format;
use crate::ingest::json::Object;
use crate::ingest::rows::{Cell, Fate, Problem, Rows};
use crate::ingest::schema::Target;

const KCAT_KEYS: [&str; 4] = ["topic", "partition", "offset", "payload"];

pub(super) struct JsonLines {
    debezium: Option<Debezium>,
    /// Only the file's name says JSON, and no message has confirmed that it holds plain rows.
    may_be_debezium: bool,
}

impl JsonLines {
    pub fn new(args: &IngestArgs) -> Self {
        let is_debezium = args.input_format == Some(Format::DebeziumJson);
        Self {
            debezium: is_debezium.then(|| Debezium::new(args.epoch_unit)),
            may_be_debezium: args.input_format.is_none(),
        }
    }

    pub fn parse(&mut self, block: Block, text: &Text, target: &Target) -> Result<Rows> {
        // A table with these columns is meant to store the envelopes themselves.
        let opens_envelopes = ["topic", "payload"].iter().any(|key| target.position(key).is_none());
        let mut builder = Builder::new(target);
        for span in lines(&block.text) {
            text.check_size(&block, span.start, span.len())?;
            let line = block.text[span.clone()].trim_start_matches('\u{feff}');
            if !line.trim_ascii_start().is_empty() {
                let place = Place { span, scopes: Vec::new() };
                let read = self.message(&mut builder, &place, line, opens_envelopes);
                read.map_err(|problem| text.error(block.line_at(place.span.start), &problem))?;
            }
        }
        Ok(builder.finish(block, self.debezium.is_some()))
    }

    /// Adds the rows of a message, good or bad. It fails only if the format itself is in doubt.
    fn message(
        &mut self,
        builder: &mut Builder,
        place: &Place,
        text: &str,
        may_be_envelope: bool,
    ) -> Result<(), Problem> {
        match (Object::parse(text), &mut self.debezium) {
            (Err(_), Some(_)) if text.trim() == "null" => builder.pass(place, Fate::Empty),
            (Err(malformed), _) => {
                let reason = format!(
                    "this is not one JSON object: {malformed}. Each line needs a whole object, \
                     as `jq -c .` writes them, or `jq -c '.[]'` from an array"
                );
                builder.pass(place, Problem::of_row(reason).into());
            }
            (Ok(object), _) if may_be_envelope && object.has_all(&KCAT_KEYS) => {
                self.envelope(builder, &place.within(&object), &object)?;
            }
            (Ok(object), Some(debezium)) => debezium.message(builder, place, &object),
            (Ok(object), None) => {
                self.check_plain(&object, builder.target)?;
                let as_it_is = |_: &str, _: &Cell, _: &mut Lane| Ok(None);
                builder.push(&place.within(&object), RowKind::Insert, &object, as_it_is);
            }
        }
        Ok(())
    }

    /// The payload is a string that holds JSON, or JSON itself if `kcat` decoded Avro.
    fn envelope(
        &mut self,
        builder: &mut Builder,
        place: &Place,
        envelope: &Object,
    ) -> Result<(), Problem> {
        match (envelope.text("payload"), envelope.text("payload_error")) {
            (Some(payload), _) if !payload.is_empty() => {
                self.message(builder, place, payload, false)?
            }
            (_, Some(error)) => {
                let problem = Problem::of_value("payload_error", error, "is what kcat reports");
                builder.pass(place, problem.into());
            }
            _ => builder.pass(place, Fate::Empty),
        }
        Ok(())
    }

    fn check_plain(&mut self, first: &Object, target: &Target) -> Result<(), Problem> {
        let is_unsure = mem::take(&mut self.may_be_debezium) && target.position("op").is_none();
        if is_unsure && debezium::is_event(first) {
            return Err(Problem::of_row(
                "this looks like a Debezium change event. Pass --input-format debezium-json \
                 to apply it, or --input-format json to store it as it is",
            ));
        }
        Ok(())
    }
}

/// The span of each line, without its line end.
fn lines(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.as_bytes().split(is_line_end).scan(0, |start, line| {
        let span = *start..*start + line.len();
        *start = span.end + 1;
        Some(span)
    })
}
