//! Where rows came from, for their offsets and for the errors that name them.

use std::ops::Range;

use arrow::array::RecordBatch;
use headwater_base::Result;

use super::{Cell, Cells};
use crate::{Excerpt, Offset, count_lines};

/// Whole lines, each with its line end.
#[derive(Debug, Default)]
pub struct Block {
    pub text: String,
    /// The number of the first, from 1.
    pub line: u64,
    /// Whether no later block can go on with its last record.
    pub is_closed: bool,
    /// Whether a pipe ended in the last line, whose line end is ours.
    pub is_cut: bool,
    /// The span and the offset of each message, if the source gave messages.
    pub messages: Vec<(Range<usize>, Offset)>,
}

impl Block {
    pub fn line_at(&self, position: usize) -> u64 {
        self.line + count_lines(&self.text[..position])
    }

    #[inline]
    pub fn message_at(&self, position: usize) -> Option<&(Range<usize>, Offset)> {
        self.messages.get(self.messages.partition_point(|(span, _)| span.end < position))
    }

    pub fn place_at(&self, position: usize) -> Place {
        match self.message_at(position) {
            Some((_, offset)) => Place::Message(offset.clone()),
            None => Place::Line(self.line_at(position)),
        }
    }
}

#[derive(Debug)]
pub enum Origin {
    /// Each row has its span in the block.
    Text { block: Block, spans: Vec<Range<usize>> },
    /// `first` counts from 1.
    Batch { first: u64, batch: RecordBatch },
}

impl Default for Origin {
    fn default() -> Self {
        Self::Text { block: Block::default(), spans: Vec::new() }
    }
}

impl Origin {
    /// The offset that the source gave a row.
    #[inline]
    pub fn offset(&self, row: usize) -> Option<&Offset> {
        let Self::Text { block, spans } = self else { return None };
        block.message_at(spans[row].start).map(|(_, offset)| offset)
    }

    /// Where each row is in its source. Only errors need it, so decoders do not count as they go.
    pub fn places(&self) -> Vec<Place> {
        match self {
            Self::Batch { first, batch } => {
                (*first..).take(batch.num_rows()).map(Place::Row).collect()
            }
            Self::Text { block, spans } if block.messages.is_empty() => {
                let (mut line, mut counted) = (block.line, 0);
                let place = |span: &Range<usize>| {
                    line += count_lines(&block.text[counted..span.start]);
                    counted = span.start;
                    Place::Line(line)
                };
                spans.iter().map(place).collect()
            }
            Self::Text { block, spans } => spans.iter().map(|s| block.place_at(s.start)).collect(),
        }
    }

    /// A row as the input had it; that of a batch as a JSON object of strings.
    pub fn record(&self, row: usize) -> Result<String> {
        match self {
            Self::Text { block, spans } => Ok(block.text[spans[row].clone()].to_owned()),
            Self::Batch { batch, .. } => {
                let mut object = serde_json::Map::new();
                for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
                    let cells = Cells::from_array(&array.slice(row, 1))?;
                    let text = Some(cells.get(0)).filter(Cell::has_value).map(|cell| cell.text);
                    object.insert(field.name().clone(), text.into());
                }
                Ok(serde_json::Value::from(object).to_string())
            }
        }
    }
}

/// Where a record is in its source.
#[derive(Debug, Clone, derive_more::Display)]
pub enum Place {
    #[display("line {_0}")]
    Line(u64),
    #[display("row {_0}")]
    Row(u64),
    #[display("offset {} of {}", _0.value, Excerpt(&_0.key))]
    Message(Offset),
}
