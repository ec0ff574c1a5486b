//! JSON objects that are plain rows.

use super::json::{self, Builder, ObjectReader, Scope};
use super::text::Text;
use super::{Decoder, Format, Input, debezium};
use crate::Problem;
use crate::json::Object;
use crate::rows::Change;
use crate::schema::Target;

const IS_EVENT: &str = "this looks like a Debezium change event. Pass --input-format debezium-json \
                        to apply it, or --input-format json to store it as it is";

impl Format {
    /// One object for each row.
    pub const JSON: Self = Self {
        name: "json",
        aliases: &["jsonl", "ndjson"],
        description: "One object on each line, bare or as `kcat -J` prints it",
        endings: &["json", "jsonl", "ndjson"],
        has_changes: false,
        open: |input| Text::open(input).map(decoder),
    };
}

pub fn decoder(text: Text) -> Box<dyn Decoder> {
    json::decoder::<PlainRows>(text)
}

struct PlainRows {
    /// Why a change event cannot be stored as it is, if it cannot.
    against_events: Option<Problem>,
}

impl ObjectReader for PlainRows {
    fn new(input: &Input, target: &Target) -> Self {
        let is_unmeant = input.format.is_none() && target.position("op").is_none();
        let unmeant = is_unmeant.then(|| Problem::of_row(IS_EVENT));
        Self { against_events: unmeant.or_else(|| debezium::unfit_offset(&input.options)) }
    }

    fn read(&mut self, rows: &mut Builder, scope: &Scope, object: &Object) -> Result<(), Problem> {
        if let Some(problem) = self.against_events.as_ref().filter(|_| debezium::is_event(object)) {
            return Err(problem.clone());
        }
        rows.push(&scope.within(object), Change::INSERT, object, |_, _, _| Ok(None));
        Ok(())
    }
}
