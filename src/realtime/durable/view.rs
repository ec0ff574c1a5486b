//! Reads segments in key order, merging each one's index with its tail.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use itertools::Itertools;

use super::codec::{Entry, Span};
use super::segment::{Contents, Segment};
use crate::error::Result;
use crate::merge::BATCH_ROWS;
use crate::realtime::{ReadRequest, Reader, RealtimeView, Summary};

const BATCH_BYTES: usize = 4 << 20;

type Entries = Box<dyn Iterator<Item = Result<Entry>> + Send>;

#[derive(Debug)]
pub struct View {
    segments: Vec<(Arc<Segment>, Contents)>,
    summary: Summary,
}

impl View {
    pub fn new(segments: Vec<(Arc<Segment>, Contents)>) -> Self {
        let mut summary = Summary::default();
        segments.iter().for_each(|(segment, contents)| summary.extend(&segment.summary(contents)));
        Self { segments, summary }
    }
}

impl RealtimeView for View {
    fn summary(&self) -> &Summary {
        &self.summary
    }

    fn read(&self, request: &ReadRequest) -> Result<Vec<Reader>> {
        let reader = |(segment, contents): &(Arc<Segment>, Contents)| {
            let spans = segment.codec.spans(&request.filter)?;
            let mut reader = SegmentReader {
                entries: entries(contents.clone(), spans.clone()),
                segment: Arc::clone(segment),
                contents: contents.clone(),
                request: request.clone(),
                spans,
                given: 0,
            };
            Ok(Box::new(std::iter::from_fn(move || reader.next_batch().transpose())) as Reader)
        };
        let wanted = |(_, contents): &&(_, Contents)| {
            contents.mark.summary.end_offset > request.first_offset()
        };
        self.segments.iter().filter(wanted).map(reader).collect()
    }
}

struct SegmentReader {
    segment: Arc<Segment>,
    contents: Contents,
    request: ReadRequest,
    spans: Vec<Span>,
    entries: Entries,
    /// How many entries were taken so far.
    given: usize,
}

impl SegmentReader {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while rows.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            match self.entries.next() {
                None => break,
                Some(Ok(entry)) => {
                    (self.given, bytes) = (self.given + 1, bytes + entry.1.len());
                    rows.push(entry);
                }
                Some(Err(failure)) => {
                    let replayed = self.segment.without_index(&self.contents, &failure)?;
                    self.entries = Box::new(entries(replayed, self.spans.clone()).skip(self.given));
                }
            }
        }
        if rows.is_empty() {
            return Ok(None);
        }
        self.request.select(&self.segment.codec.decode(&rows)?).map(Some)
    }
}

fn entries(contents: Contents, spans: Vec<Span>) -> Entries {
    Box::new(spans.into_iter().flat_map(move |span| {
        let (start, end) = span.bounds();
        let indexed = std::iter::once(contents.root.range(start, end)).flatten_ok();
        let indexed = indexed.map(|found| found?.map(|found| (found.key, found.value)));
        let of_run = |run: &Arc<[Entry]>| {
            let run = Arc::clone(run);
            span.within(&run).map(move |index| run[index].clone())
        };
        let recent = contents.tail.iter().map(of_run).collect_vec();
        let recent = recent.into_iter().kmerge_by(|a, b| a.0 < b.0).map(Ok);
        // A failure goes first, so that nothing is given out of order.
        indexed.merge_by(recent, |a, b| !matches!((a, b), (Ok(a), Ok(b)) if a.0 > b.0))
    }))
}
