//! One payload: finds the rows that have some values, and fetches only the blocks that hold them.

use std::ops::Range;
use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_spec::btree::{
    Block, FOOTER_BYTES, Footer, KeyBounds, RowIds, decode_key, decode_nulls,
};
use headwater_spec::{BucketId, Datum, IndexFileMeta, TypeKind};
use itertools::Itertools;
use roaring::RoaringTreemap;

use crate::read::lookup::bisect;
use crate::scan::{Cut, ValueSet};
use crate::storage::{Cache, Location};
use crate::table::Table;

/// How many blocks are asked for together.
const BLOCKS_PER_FETCH: usize = 64;
/// The default of `btree-index.block-size`. A payload does not record its own.
const USUAL_BLOCK_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct Payload {
    cache: Arc<Cache>,
    location: Location,
    file_size: u64,
    row_count: i64,
    kind: TypeKind,
    /// The least and the greatest value, unless all are null.
    keys: Option<(Datum, Datum)>,
    has_nulls: bool,
}

/// All of a payload but its data blocks.
struct Directory {
    version: u32,
    /// Each block's last key and place.
    blocks: Vec<(Datum, Range<u64>)>,
    nulls: RoaringTreemap,
}

/// A data block, and the ranges of values that reach into it.
type Visit<'a> = (usize, Vec<&'a Range<Cut>>);

impl Payload {
    pub fn new(
        table: &Table,
        bucket: &BucketId,
        meta: &IndexFileMeta,
        kind: &TypeKind,
    ) -> Result<Self> {
        let location = table.paths().index_file(bucket, meta)?;
        let recorded = meta.global_index.as_ref().and_then(|global| global.index_meta.as_deref());
        let bounds = KeyBounds::decode(recorded.unwrap_or_default()).and_then(|bounds| {
            let keys = bounds.keys.map(|keys| keys.map(|key| decode_key(kind, key)));
            let keys = keys.map(|[first, last]| Result::<_>::Ok((first?, last?))).transpose()?;
            Ok((keys, bounds.has_nulls))
        });
        let (keys, has_nulls) =
            bounds.map_err(|error| error.in_file(format_args!("the entry of {location}")))?;
        let (cache, &IndexFileMeta { file_size, row_count, .. }) =
            (Arc::clone(table.storage().cache()), meta);
        Ok(Self { cache, location, file_size, row_count, kind: kind.clone(), keys, has_nulls })
    }

    /// The ids of the rows that have one of `values`, ascending, or `None` if they are more than
    /// `limit`.
    pub async fn find(&self, values: &ValueSet, limit: u64) -> Result<Option<Vec<u64>>> {
        let wants_nulls = values.has_null() && self.has_nulls;
        if !wants_nulls && !self.keys.as_ref().is_some_and(|(min, max)| values.overlaps(min, max)) {
            return Ok(Some(Vec::new()));
        }
        if values.ranges().len() as u64 > limit {
            return Ok(None);
        }
        let name = format!("{}#{}", self.location, self.kind);
        let load = |payload: Self| async move { payload.load_directory().await };
        let directory = self.cache.get_or_load(&name, || load(self.clone())).await?;
        let nulls = wants_nulls.then_some(&directory.nulls);
        let visits = directory.visits(values);
        let estimate = directory.estimate(&visits, self.row_count as u64);
        if estimate / 2 + nulls.map_or(0, RoaringTreemap::len) > limit {
            return Ok(None);
        }

        let mut ids = nulls.into_iter().flatten().collect_vec();
        for visits in visits.chunks(BLOCKS_PER_FETCH) {
            let places = visits.iter().map(|(block, _)| &directory.blocks[*block].1).collect_vec();
            for (block, (_, ranges)) in self.cached_blocks(&places).await?.iter().zip(visits) {
                let fits = self.collect(block, directory.version, ranges, limit, &mut ids);
                if !fits.map_err(|error| self.context(error))? {
                    return Ok(None);
                }
            }
        }
        ids.sort_unstable();
        if ids.last().is_some_and(|id| *id >= self.row_count as u64) {
            return Err(Error::corrupt(&self.location, "it names a row that its files lack"));
        }
        Ok(Some(ids))
    }

    /// Reads the whole file, past the cache, and checks that it names each row once.
    pub async fn check(&self) -> Result<()> {
        let (directory, _) = self.load_directory().await?;
        let (mut seen, mut named) = (directory.nulls.clone(), directory.nulls.len());
        let (everything, rows) = (Cut::Bottom..Cut::Top, self.row_count as u64);
        for blocks in directory.blocks.chunks(BLOCKS_PER_FETCH) {
            let places = blocks.iter().map(|(_, place)| place.clone()).collect_vec();
            let mut ids = Vec::new();
            for block in self.load_blocks(&places).await? {
                let fits = self.collect(&block, directory.version, &[&everything], rows, &mut ids);
                named += u64::from(!fits.map_err(|error| self.context(error))?) * rows;
            }
            named += ids.len() as u64;
            ids.sort_unstable();
            seen.extend(ids);
        }
        match named == rows && seen.len() == rows && seen.max() < Some(rows) {
            true => Ok(()),
            false => Err(Error::corrupt(&self.location, "it does not name each row once")),
        }
    }

    /// Adds the rows of a block that lie in `ranges`. Returns whether they stay within `limit`.
    fn collect(
        &self,
        block: &Block,
        version: u32,
        ranges: &[&Range<Cut>],
        limit: u64,
        ids: &mut Vec<u64>,
    ) -> Result<bool> {
        let key = |entry| decode_key(&self.kind, block.entry(entry)?.0);
        let first_above =
            |cut: &Cut, low| bisect(low..block.len(), |n| Ok(!cut.precedes(&key(n)?)));
        let mut end = 0;
        for range in ranges {
            let start = first_above(&range.start, end)?;
            end = first_above(&range.end, start)?;
            for entry in start..end {
                let rows = RowIds::decode(version, block.entry(entry)?.1)?;
                if rows.len().saturating_add(ids.len() as u64) > limit {
                    return Ok(false);
                }
                rows.append_to(ids)?;
            }
        }
        Ok(true)
    }

    async fn load_directory(&self) -> Result<(Directory, usize)> {
        let size = self.file_size;
        let footer = self.location.read_range(size.saturating_sub(FOOTER_BYTES)..size).await?;
        let footer = Footer::decode(&footer, size).map_err(|error| self.context(error))?;
        let places = [footer.index].into_iter().chain(footer.nulls).collect_vec();
        let mut parts = self.location.read_ranges(&places).await?.into_iter();
        let mut decode = || {
            let index = Block::decode(parts.next().unwrap_or_default())?;
            let nulls = parts.next().map(|bytes| decode_nulls(&bytes)).transpose()?;
            let block = |number| match index.handle(number)? {
                (key, place) if place.end <= size => Ok((decode_key(&self.kind, key)?, place)),
                _ => Err(Error::malformed("a block lies beyond its end")),
            };
            let blocks: Vec<_> = (0..index.len()).map(block).try_collect()?;
            // The footer has no checksum, so the manifest vouches for it.
            if blocks.last().map(|(key, _)| key) != self.keys.as_ref().map(|(_, max)| max)
                || nulls.is_some() != self.has_nulls
            {
                return Err(Error::malformed("its keys are not those that the manifest records"));
            }
            let nulls = nulls.unwrap_or_default();
            let bytes = index.memory_size() + size_of_val(&blocks[..]) + nulls.serialized_size();
            Ok((Directory { version: footer.version, blocks, nulls }, bytes))
        };
        decode().map_err(|error| self.context(error))
    }

    async fn cached_blocks(&self, places: &[&Range<u64>]) -> Result<Vec<Arc<Block>>> {
        let name = |place: &Range<u64>| format!("{}#{}", self.location, place.start);
        let mut blocks = places.iter().map(|place| self.cache.get(&name(place))).collect_vec();
        let missing = blocks.iter().positions(Option::is_none).collect_vec();
        if !missing.is_empty() {
            let wanted = missing.iter().map(|number| places[*number].clone()).collect_vec();
            for (number, block) in missing.into_iter().zip(self.load_blocks(&wanted).await?) {
                let block = blocks[number].insert(Arc::new(block));
                self.cache.insert(&name(places[number]), Arc::clone(block), block.memory_size());
            }
        }
        Ok(blocks.into_iter().flatten().collect())
    }

    async fn load_blocks(&self, places: &[Range<u64>]) -> Result<Vec<Block>> {
        let stored = self.location.read_ranges(places).await?.into_iter();
        // A store may serve several ranges from one buffer, which a cached block would keep whole.
        let own = stored.map(|bytes| Vec::from(bytes).into());
        own.map(Block::decode).try_collect().map_err(|error| self.context(error))
    }

    fn context(&self, error: Error) -> Error {
        error.in_file(&self.location)
    }
}

impl Directory {
    /// The blocks that may hold one of `values`, in order.
    fn visits<'a>(&self, values: &'a ValueSet) -> Vec<Visit<'a>> {
        let mut visits: Vec<Visit> = Vec::new();
        for range in values.ranges() {
            let first = self.blocks.partition_point(|(last, _)| !range.start.precedes(last));
            for (block, (last, _)) in self.blocks.iter().enumerate().skip(first) {
                match visits.last_mut() {
                    Some((visited, ranges)) if *visited == block => ranges.push(range),
                    _ => visits.push((block, vec![range])),
                }
                if range.end <= Cut::above(last.clone()) {
                    break;
                }
            }
        }
        visits
    }

    /// About how many rows are sure to match, going by the sizes of the blocks alone.
    fn estimate(&self, visits: &[Visit], rows: u64) -> u64 {
        let size = |block: usize| self.blocks[block].1.end - self.blocks[block].1.start;
        let sure_bytes = |(block, ranges): &Visit| {
            let last = &self.blocks[*block].0;
            let Some(range) = ranges.last().filter(|range| !range.end.precedes(last)) else {
                return 0;
            };
            match block.checked_sub(1) {
                Some(before) if range.start <= Cut::above(self.blocks[before].0.clone()) => {
                    size(*block)
                }
                // A block ends with the value that overfills it.
                _ => size(*block).saturating_sub(USUAL_BLOCK_BYTES),
            }
        };
        let sure: u64 = visits.iter().map(sure_bytes).sum();
        let all = self.blocks.last().map_or(1, |(_, place)| place.end);
        (sure as f64 / all as f64 * rows.saturating_sub(self.nulls.len()) as f64) as u64
    }
}
