//! The pages of a Parquet file that hold some rows: chosen, fetched, decompressed and cached.
//!
//! Parquet's own readers make a zstd context for each column chunk, which takes longer than a
//! lookup's decoding, and they keep nothing. Here they are given pages that are ready to decode.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use itertools::Itertools;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::zstd_safe::{self, DCtx};

use crate::read::Rows;
use crate::storage::Storage;

/// A page is cached if no more than one of this many of its rows is wanted. The next lookup may
/// want others, while a scan would only push everything else out of the cache.
const SPARSE: u64 = 16;

/// The pages of some column chunks of one file.
pub struct Pages {
    storage: Arc<Storage>,
    file_name: Arc<str>,
    metadata: Arc<ParquetMetaData>,
    groups: Vec<usize>,
    /// By row group and leaf column, for every page. Empty where the file has no page index.
    plans: HashMap<(usize, usize), VecDeque<Plan>>,
    chunks: Vec<Range<u64>>,
    wanted: Vec<Range<u64>>,
    fetched: Fetched,
}

/// What to do about one page.
#[derive(Clone)]
enum Plan {
    Read,
    ReadAndCache(String),
    Cached(Arc<Page>),
}

impl Pages {
    pub fn new(
        storage: &Arc<Storage>,
        file_name: &Arc<str>,
        metadata: &Arc<ParquetMetaData>,
    ) -> Self {
        Self {
            storage: Arc::clone(storage),
            file_name: Arc::clone(file_name),
            metadata: Arc::clone(metadata),
            groups: Vec::new(),
            plans: HashMap::new(),
            chunks: Vec::new(),
            wanted: Vec::new(),
            fetched: Fetched::default(),
        }
    }

    /// Adds the pages that hold `rows` in a row group, whose positions are `span`.
    pub fn add(&mut self, group: usize, span: &Range<u32>, leaves: &[usize], rows: &Rows) {
        self.groups.push(group);
        let is_whole = rows.contains_range(span.clone());
        for &leaf in leaves {
            let (start, length) = self.metadata.row_group(group).column(leaf).byte_range();
            self.chunks.push(start..start.saturating_add(length));
            let Some(pages) = locations(&self.metadata, group, leaf).filter(|_| !is_whole) else {
                self.wanted.extend(self.chunks.last().cloned());
                continue;
            };
            let dictionary = pages.first().map(|first| start..first.offset as u64);
            let dictionary = dictionary.filter(|bytes| bytes.start != bytes.end);
            let first_row =
                |page: &PageLocation| span.start.saturating_add(page.first_row_index as u32);
            let spans = pages.iter().map(first_row).chain([span.end]).tuple_windows();
            let data = pages.iter().zip(spans).map(|(page, (first, end))| {
                let offset = page.offset as u64;
                (offset..offset.saturating_add(page.compressed_page_size as u64), first..end)
            });
            let mut plans = VecDeque::with_capacity(pages.len() + 1);
            for (bytes, span) in dictionary.map(|d| (d, span.clone())).into_iter().chain(data) {
                let count = rows.range_cardinality(span.clone());
                let plan = match count > 0 && count * SPARSE <= span.len() as u64 {
                    true => self.plan_for_lookup(bytes.start),
                    false => Plan::Read,
                };
                if count > 0 && !matches!(plan, Plan::Cached(_)) {
                    self.wanted.push(bytes);
                }
                plans.push_back(plan);
            }
            self.plans.insert((group, leaf), plans);
        }
    }

    /// Has the other pages of the same chunks fetched too.
    pub fn want_all(&mut self) {
        self.wanted.clone_from(&self.chunks);
    }

    fn plan_for_lookup(&self, offset: u64) -> Plan {
        let name = format!("{}#{offset}", self.file_name);
        self.storage.cache().get(&name).map_or(Plan::ReadAndCache(name), Plan::Cached)
    }

    /// The byte ranges that are yet to be fetched: ascending, with neighbours joined.
    pub fn wanted(&self) -> Vec<Range<u64>> {
        let ranges = self.wanted.iter().cloned().sorted_by_key(|range| range.start);
        let join = |a: Range<u64>, b: Range<u64>| match a.end == b.start {
            true => Ok(a.start..b.end),
            false => Err((a, b)),
        };
        ranges.coalesce(join).collect()
    }

    pub fn wanted_bytes(&self) -> u64 {
        self.wanted.iter().map(|r| r.end.saturating_sub(r.start)).fold(0, u64::saturating_add)
    }

    /// Takes the contents of the [wanted](Self::wanted) ranges.
    pub fn fill(&mut self, ranges: &[Range<u64>], contents: Vec<Bytes>) {
        self.fetched = Fetched(ranges.iter().map(|range| range.start).zip(contents).collect());
    }

    fn reader(&self, group: usize, leaf: usize) -> Result<Box<dyn PageReader>> {
        let chunk = self.metadata.row_group(group).column(leaf);
        let plans = self.plans.get(&(group, leaf));
        let pages = plans.and(locations(&self.metadata, group, leaf)).cloned();
        let is_zstd = matches!(chunk.compression(), Compression::ZSTD(_));
        let codec = if is_zstd { Compression::UNCOMPRESSED } else { chunk.compression() };
        let stored = SerializedPageReader::new(
            Arc::new(self.fetched.clone()),
            &chunk.clone().into_builder().set_compression(codec).build()?,
            self.metadata.row_group(group).num_rows() as usize,
            pages,
        )?;
        Ok(Box::new(ChunkPages {
            stored,
            zstd_limit: is_zstd.then(|| chunk.uncompressed_size().max(0) as u64),
            plans: plans.cloned().unwrap_or_default(),
            storage: Arc::clone(&self.storage),
        }))
    }
}

fn locations(metadata: &ParquetMetaData, group: usize, leaf: usize) -> Option<&Vec<PageLocation>> {
    let pages = metadata.offset_index()?.get(group)?.get(leaf)?.page_locations();
    Some(pages).filter(|pages| !pages.is_empty())
}

impl RowGroups for Pages {
    fn num_rows(&self) -> usize {
        self.row_groups().map(|group| group.num_rows() as usize).sum()
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let readers = self.groups.iter().map(|group| self.reader(*group, leaf)).collect_vec();
        Ok(Box::new(Chunks(readers.into_iter())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.groups.iter().map(|group| self.metadata.row_group(*group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}

/// One column's chunks, in the order of their row groups.
struct Chunks(std::vec::IntoIter<Result<Box<dyn PageReader>>>);

impl Iterator for Chunks {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl PageIterator for Chunks {}

/// One column chunk's pages.
struct ChunkPages {
    stored: SerializedPageReader<Fetched>,
    /// Set if `stored` leaves the pages in zstd: what none of them can exceed.
    zstd_limit: Option<u64>,
    plans: VecDeque<Plan>,
    storage: Arc<Storage>,
}

impl PageReader for ChunkPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let plan = self.plans.pop_front();
        if let Some(Plan::Cached(page)) = plan {
            return self.stored.skip_next_page().map(|()| Some(Page::clone(&page)));
        }
        let Some(mut page) = self.stored.get_next_page()? else { return Ok(None) };
        if let Some(limit) = self.zstd_limit {
            decompress(&mut page, limit)?;
        }
        if let Some(Plan::ReadAndCache(name)) = plan {
            // An uncompressed page is a slice of all that was fetched with it.
            let (Page::DataPage { buf, .. }
            | Page::DataPageV2 { buf, .. }
            | Page::DictionaryPage { buf, .. }) = &mut page;
            if !buf.is_unique() {
                *buf = Bytes::copy_from_slice(buf);
            }
            self.storage.cache().insert(&name, Arc::new(page.clone()), page.buffer().len());
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.plans.pop_front();
        self.stored.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.stored.at_record_boundary()
    }
}

impl Iterator for ChunkPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

fn decompress(page: &mut Page, limit: u64) -> io::Result<()> {
    thread_local! {
        static CONTEXT: RefCell<DCtx<'static>> = RefCell::default();
    }
    /// A frame that claims more gets its memory only as its bytes turn out to be there.
    const TRUSTED_BYTES: u64 = 16 << 20;
    let (stored, levels) = match page {
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        Page::DataPageV2 { is_compressed: false, .. } => return Ok(()),
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
        }
    };
    let (levels, frame) = stored.split_at_checked(levels).ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut bytes = Vec::new();
    match zstd_safe::get_frame_content_size(frame) {
        _ if frame.is_empty() => {}
        Ok(Some(size)) if size <= TRUSTED_BYTES => {
            bytes.reserve_exact(size as usize);
            let done = CONTEXT.with_borrow_mut(|context| context.decompress(&mut bytes, frame));
            done.map_err(|code| io::Error::other(zstd_safe::get_error_name(code)))?;
        }
        _ => drop(zstd::Decoder::with_buffer(frame)?.take(limit).read_to_end(&mut bytes)?),
    }
    *stored = if levels.is_empty() { bytes } else { [levels, &bytes].concat() }.into();
    Ok(())
}

/// Stretches of a file, ascending by their offsets.
#[derive(Clone, Default)]
struct Fetched(Arc<[(u64, Bytes)]>);

impl Fetched {
    /// The bytes from `start` to the end of their stretch, which must be `length` or more.
    fn rest(&self, start: u64, length: usize) -> Result<Bytes> {
        let before = &self.0[..self.0.partition_point(|(offset, _)| *offset <= start)];
        let found = before.last().map(|(offset, bytes)| ((start - offset) as usize, bytes));
        match found.filter(|(skip, bytes)| skip.saturating_add(length) <= bytes.len()) {
            Some((skip, bytes)) => Ok(bytes.slice(skip..)),
            None => Err(ParquetError::General(format!("no page is recorded at byte {start}"))),
        }
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(offset, bytes)| offset + bytes.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(self.rest(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.rest(start, length)?.slice(..length))
    }
}
