//! Which files of an append table to rewrite together.

use std::mem;

use headwater_base::Result;
use headwater_spec::TableSchema;
use itertools::Itertools;

use crate::scan::SplitFile;

/// How little gain is worth a rewrite.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Eagerness {
    /// After a write. Like `Asked`, but a file is not rewritten for the sake of far smaller ones.
    Unasked,
    /// By Java's rules.
    Asked,
    /// Any two small files, and any file with a deleted row.
    Full,
}

pub struct Rules {
    eagerness: Eagerness,
    small_size: u64,
    full_weight: u64,
    open_cost: u64,
    min_files: usize,
    delete_ratio: f64,
}

impl Rules {
    pub fn new(schema: &TableSchema, eagerness: Eagerness) -> Result<Self> {
        let (options, is_full) = (&schema.options, eagerness == Eagerness::Full);
        Ok(Self {
            eagerness,
            small_size: schema.small_file_size()?,
            full_weight: schema.target_file_size()?.saturating_mul(2),
            open_cost: options.open_file_cost()?.0,
            min_files: if is_full { 2 } else { options.min_file_num()?.0.max(2) as usize },
            delete_ratio: if is_full { 0.0 } else { options.delete_ratio_threshold()?.0 },
        })
    }

    fn is_mostly_dead(&self, file: &SplitFile) -> bool {
        let rows = file.meta.row_count;
        file.live_rows().is_none_or(|live| (rows - live) as f64 > rows as f64 * self.delete_ratio)
    }

    fn is_candidate(&self, file: &SplitFile) -> bool {
        file.meta.file_size < self.small_size || self.is_mostly_dead(file)
    }

    fn is_full_bin(&self, files: &[SplitFile]) -> bool {
        files.len() > 1
            && size(files).saturating_add(self.open_cost.saturating_mul(files.len() as u64))
                >= self.full_weight
    }

    /// Whether a writer should leave `file` alone rather than merge it with `others`. Otherwise
    /// every fifth small insert would rewrite all that the earlier ones wrote.
    fn dwarfs(&self, file: &SplitFile, others: &[SplitFile]) -> bool {
        const NEGLIGIBLE_BYTES: u64 = 256 << 10;
        self.eagerness == Eagerness::Unasked
            && !self.is_mostly_dead(file)
            && file.meta.file_size > NEGLIGIBLE_BYTES.max(size(others))
    }

    /// Fills bins with whole groups, in order. Returns the full bins and the rest.
    fn pack(
        &self,
        groups: impl Iterator<Item = Vec<SplitFile>>,
    ) -> (Vec<Vec<SplitFile>>, Vec<SplitFile>) {
        let (mut bins, mut bin) = (Vec::new(), Vec::new());
        for group in groups {
            bin.extend(group);
            if self.is_full_bin(&bin) {
                bins.push(mem::take(&mut bin));
            }
        }
        (bins, bin)
    }
}

fn size(files: &[SplitFile]) -> u64 {
    files.iter().map(|file| file.meta.file_size).sum()
}

/// For a partition without buckets, where rows have no order.
pub fn by_size(rules: &Rules, mut files: Vec<SplitFile>, most: usize) -> Vec<Vec<SplitFile>> {
    let eagerness = rules.eagerness;
    // A writer would otherwise rewrite a small file at every DELETE, which vectors are there to avoid.
    let waits = |file: &SplitFile| {
        eagerness == Eagerness::Unasked && file.deletions.is_some() && !rules.is_mostly_dead(file)
    };
    let busy = files.iter().filter(|file| waits(file)).count() >= rules.min_files;
    files.retain(|file| rules.is_candidate(file) && (busy || !waits(file)));
    files.sort_by(|a, b| {
        (a.meta.file_size, &a.meta.file_name).cmp(&(b.meta.file_size, &b.meta.file_name))
    });
    files.truncate(most);

    // Files whose vectors share an index file stay together, since a task rewrites that file.
    let index_of =
        |file: &SplitFile| file.deletions.as_ref().map(|(index, _)| index.file_name.clone());
    let mut groups = files.into_iter().into_group_map_by(index_of);
    let plain = groups.remove(&None).unwrap_or_default();
    let marked =
        groups.into_iter().sorted_by_cached_key(|(name, files)| (size(files), name.clone()));
    let (mut tasks, mut marked_rest) = rules.pack(marked.map(|(_, files)| files));

    let (bins, mut rest) = rules.pack(plain.into_iter().map(|file| vec![file]));
    tasks.extend(bins);
    while rest.split_last().is_some_and(|(largest, others)| rules.dwarfs(largest, others)) {
        rest.pop();
    }
    if eagerness == Eagerness::Full && !marked_rest.is_empty() {
        marked_rest.append(&mut rest);
    }
    tasks.extend([marked_rest].into_iter().chain((rest.len() >= rules.min_files).then_some(rest)));
    tasks
}

/// For a bucket, whose rows keep their order: only neighbouring files are joined.
pub fn in_order(rules: &Rules, mut files: Vec<SplitFile>) -> Vec<Vec<SplitFile>> {
    files.sort_by_key(|file| file.meta.min_sequence_number);
    let mut tasks = Vec::new();
    for mut stretch in files.split(|file| !rules.is_candidate(file)) {
        while let [oldest, others @ ..] = stretch
            && rules.dwarfs(oldest, others)
        {
            stretch = others;
        }
        if stretch.len() >= rules.min_files
            || rules.is_full_bin(stretch)
            || stretch.iter().any(|f| rules.is_mostly_dead(f))
        {
            tasks.push(stretch.to_vec());
        }
    }
    // The bucket has one file of vectors, which only one task can rewrite.
    let mut with_vectors =
        tasks.iter().positions(|files| files.iter().any(|file| file.deletions.is_some()));
    if let (Some(first), Some(last)) = (with_vectors.next(), with_vectors.next_back()) {
        let position = |wanted: &SplitFile| {
            files.iter().position(|f| f.meta.file_name == wanted.meta.file_name)
        };
        let ends =
            tasks[first].first().and_then(position).zip(tasks[last].last().and_then(position));
        tasks.splice(first..=last, ends.map(|(start, end)| files[start..=end].to_vec()));
    }
    tasks
}
