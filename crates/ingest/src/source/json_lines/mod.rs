//! JSON objects: each a row or a change event, bare or inside a `kcat -J` envelope.

mod framing;

use headwater_base::Result;
use headwater_spec::RowKind;

use self::framing::content;
pub(super) use self::framing::{Framing, JsonBlock, is_json};
use super::builder::{Builder, Lane, Place};
use super::debezium::{self, Debezium};
use super::{Reading, kcat};
use crate::json::Object;
use crate::rows::{Cell, Fate, Problem, Rows};
use crate::schema::Target;
use crate::{Format, Skipped};

struct JsonLines {
    debezium: Option<Debezium>,
    /// No flag says that the input holds plain rows, and the table has no place for events.
    may_be_debezium: bool,
    /// Why the offset column does not suit change events, even if they are stored as they are.
    unfit_offset: Option<Problem>,
}

/// A table with these columns is meant to store the envelopes themselves.
pub(super) fn opens_envelopes(target: &Target) -> bool {
    !target.is_as_written && ["topic", "payload"].iter().any(|key| target.position(key).is_none())
}

pub(super) fn parse(messages: JsonBlock, reading: Reading, target: &Target) -> Result<Rows> {
    let format = reading.options.input_format;
    let has_events = format == Some(Format::DebeziumJson);
    let mut json = JsonLines {
        debezium: has_events.then(|| Debezium::new(reading.options, target)),
        may_be_debezium: format.is_none() && target.position("op").is_none(),
        unfit_offset: debezium::unfit_offset(reading.options),
    };
    let (opens_envelopes, mut skipped) = (opens_envelopes(target), Skipped::default());
    let (mut builder, block) = (Builder::new(target, has_events), &messages.block);
    for span in messages.messages() {
        reading.check_size(block, &span)?;
        let line = block.text[span.clone()].trim_start_matches('\u{feff}');
        if !content(line).is_empty() {
            let read = json.message(&mut builder, &Place::new(span.clone()), line, opens_envelopes);
            read.map_err(|problem| reading.error(block.line_at(span.start), &problem))?;
        } else if line.trim().is_empty() {
            skipped.blank += 1;
        } else {
            skipped.comments += 1;
        }
    }
    Ok(Rows { skipped, ..builder.finish(messages.block) })
}

impl JsonLines {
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
                     as `jq -c .` writes them, unless the input is one array"
                );
                builder.pass(place, Problem::of_row(reason).into());
            }
            (Ok(object), _) if may_be_envelope && kcat::is_envelope(&object) => {
                self.envelope(builder, &place.within(&object), &object)?;
            }
            (Ok(_), Some(_)) if let Some(problem) = &self.unfit_offset => {
                return Err(problem.clone());
            }
            (Ok(object), Some(debezium)) => debezium.message(builder, place, &object),
            (Ok(object), None) => {
                self.check_plain(&object)?;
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

    fn check_plain(&self, row: &Object) -> Result<(), Problem> {
        if self.may_be_debezium && debezium::is_event(row) {
            return Err(Problem::of_row(
                "this looks like a Debezium change event. Pass --input-format debezium-json \
                 to apply it, or --input-format json to store it as it is",
            ));
        }
        self.unfit_offset.iter().find(|_| debezium::is_event(row)).cloned().map_or(Ok(()), Err)
    }
}
