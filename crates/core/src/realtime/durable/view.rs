//! Reads segments in key order, merging each one's index with its tail.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use headwater_base::{Error, Result};
use itertools::Itertools;

use super::codec::{Codec, Entry, Span};
use super::segment::{Contents, Segment};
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
                last_key: None,
                has_failed: false,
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
    /// Where the last batch ended.
    last_key: Option<Bytes>,
    has_failed: bool,
}

impl SegmentReader {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (mut rows, mut bytes) = (Vec::<Entry>::new(), 0);
        while rows.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            match self.entries.next() {
                None => break,
                Some(Ok(entry)) => {
                    bytes += entry.1.len();
                    rows.push(entry);
                }
                Some(Err(failure)) => {
                    let taken = rows.last().map(|entry| entry.0.clone());
                    let taken = taken.or_else(|| self.last_key.clone());
                    self.resume_after(taken, &failure)?;
                }
            }
        }
        let Some((last_key, _)) = rows.last() else { return Ok(None) };
        self.last_key = Some(last_key.clone());
        self.request.select(&self.segment.codec.decode(&rows)?).map(Some)
    }

    /// Replaces an index that has failed, and leaves out the rows that came after the view.
    fn resume_after(&mut self, taken: Option<Bytes>, failure: &Error) -> Result<()> {
        let recovered = self.segment.recover(&self.contents, failure, !self.has_failed)?;
        let end = Codec::key_suffix(self.contents.mark.summary.end_offset)?;
        let is_wanted = move |(key, _): &Entry| {
            let offset: &[u8] = &key[key.len().saturating_sub(end.len())..];
            offset < end.as_slice() && Some(key) > taken.as_ref()
        };
        self.entries = Box::new(entries(recovered, self.spans.clone()).filter_ok(is_wanted));
        self.has_failed = true;
        Ok(())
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
