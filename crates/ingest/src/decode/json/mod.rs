//! What the JSON formats share: one object for each record, bare or inside a `kcat -J` envelope.

mod builder;
mod framing;

use headwater_base::Result;

pub use self::builder::{Buffer, Builder, Scope};
pub use self::framing::is_json;
use self::framing::{Framing, JsonBlock, content};
use super::text::{Text, check_size};
use super::{Decoder, Input, Piece, kcat};
use crate::json::Object;
use crate::rows::{Origin, Rows, Status};
use crate::schema::Target;
use crate::{Problem, Skipped};

/// What the objects of a JSON format mean. There is one for each piece.
pub trait ObjectReader {
    fn new(input: &Input, target: &Target) -> Self;

    /// Adds the rows of an object, good or bad. It fails only if the format itself is in doubt.
    fn read(&mut self, rows: &mut Builder, scope: &Scope, object: &Object) -> Result<(), Problem>;
}

pub fn decoder<Reader: ObjectReader>(text: Text) -> Box<dyn Decoder> {
    Box::new(Json { text, framing: Framing::default(), parse: parse::<Reader> })
}

struct Json {
    text: Text,
    framing: Framing,
    parse: fn(JsonBlock, &Input, &Target) -> Result<Rows>,
}

impl Decoder for Json {
    fn cut(&mut self, target: &Target, may_wait: bool) -> Result<Option<Piece>> {
        let Some(block) = self.text.next(target, may_wait)? else { return Ok(None) };
        let records = self.framing.cut(block, &mut self.text)?;
        let (parse, input) = (self.parse, self.text.input.clone());
        Ok(Some(Box::new(move |target| parse(records, &input, target))))
    }

    fn decode_again(&self, rows: Rows, target: &Target) -> Result<Rows> {
        let Origin::Text { block, mut spans } = rows.origin else { return Ok(rows) };
        // The two rows of an update have one span.
        spans.dedup();
        let records = JsonBlock { block, elements: Some(spans) };
        Ok(Rows { skipped: rows.skipped, ..(self.parse)(records, &self.text.input, target)? })
    }

    fn skipped(&self) -> Skipped {
        self.text.skipped
    }
}

fn parse<Reader: ObjectReader>(records: JsonBlock, input: &Input, target: &Target) -> Result<Rows> {
    let (mut reader, block) = (Reader::new(input, target), &records.block);
    let mut rows = Builder::new(target, input.format.is_some_and(|format| format.has_changes));
    let (opens_envelopes, mut skipped) = (target.opens_envelopes(), Skipped::default());
    for span in records.spans() {
        check_size(input, block, &span)?;
        let line = block.text[span.clone()].trim_start_matches('\u{feff}');
        if !content(line).is_empty() {
            read(&mut reader, &mut rows, &Scope::new(span.clone()), line, opens_envelopes)
                .map_err(|problem| input.error_at(&block.place_at(span.start), &problem))?;
        } else if !block.messages.is_empty() {
            rows.pass(&Scope::new(span), Status::Empty);
        } else if line.trim().is_empty() {
            skipped.blank += 1;
        } else {
            skipped.comments += 1;
        }
    }
    Ok(Rows { skipped, ..rows.finish(records.block) })
}

fn read(
    reader: &mut impl ObjectReader,
    rows: &mut Builder,
    scope: &Scope,
    text: &str,
    may_be_envelope: bool,
) -> Result<(), Problem> {
    match Object::parse(text) {
        Err(_) if rows.has_changes && text.trim() == "null" => rows.pass(scope, Status::Empty),
        Err(malformed) => {
            let reason = format!(
                "this is not one JSON object: {malformed}. Each line needs a whole object, \
                 as `jq -c .` writes them, unless the input is one array"
            );
            rows.pass(scope, Problem::of_row(reason).into());
        }
        Ok(envelope) if may_be_envelope && kcat::is_envelope(&envelope) => {
            let scope = &scope.within(&envelope);
            // The payload is a string that holds JSON, or JSON itself if `kcat` decoded Avro.
            match (envelope.text("payload"), envelope.text("payload_error")) {
                (Some(text), _) if !text.is_empty() => read(reader, rows, scope, text, false)?,
                (_, Some(error)) => {
                    let problem = Problem::of_value("payload_error", error, "is what kcat reports");
                    rows.pass(scope, problem.into());
                }
                _ => rows.pass(scope, Status::Empty),
            }
        }
        Ok(object) => reader.read(rows, scope, &object)?,
    }
    Ok(())
}
