//! The tasks of a net difference. They name their versions and schemas, which are sent once.

use std::collections::BTreeMap;
use std::sync::Arc;

use headwater_base::{Error, Result};
use headwater_core::changes::{Delta, Piece, Side, Task, View};
use headwater_core::scan::{KeyedFile, Split, SplitFile};
use headwater_core::warehouse::Warehouse;
use headwater_spec::{BucketId, Datum, RowKind, TableSchema};
use serde::{Deserialize, Serialize};

use super::WireTable;
use super::files::check_in_table;

#[derive(Serialize, Deserialize)]
pub struct WireTasks {
    views: Vec<WireView>,
    schemas: BTreeMap<i64, Arc<TableSchema>>,
    shares: Vec<Vec<WireTask>>,
}

#[derive(Serialize, Deserialize)]
struct WireView {
    table: WireTable,
    is_direct: bool,
    lowest_level: i32,
    has_own_writes: bool,
}

#[derive(Serialize, Deserialize)]
enum WireTask {
    Split { kind: usize, view: usize, split: Split },
    Piece { kind: usize, piece: Piece },
    Cancel(Delta),
    LookUp { before: WireSide, after: WireSide, touched: Vec<Piece> },
    Compare { before: WireSide, after: WireSide },
}

#[derive(Serialize, Deserialize)]
struct WireSide {
    view: usize,
    /// Each with its first and last key.
    files: Vec<(BucketId, SplitFile, Vec<Datum>, Vec<Datum>)>,
}

/// What the tasks refer to.
#[derive(Default)]
struct Shared {
    views: Vec<View>,
    schemas: BTreeMap<i64, Arc<TableSchema>>,
}

/// Every file that a task may read.
pub fn files_of(task: &Task) -> Vec<&SplitFile> {
    fn of_sides(sides: [&Side; 2]) -> impl Iterator<Item = &SplitFile> {
        sides.into_iter().flat_map(|side| &side.files).map(|(_, keyed)| &keyed.file)
    }
    match task {
        Task::Split(_, _, split) => split.files().collect(),
        Task::Piece(_, piece) => vec![&piece.file],
        Task::Cancel(Delta { gone, come }) => {
            gone.iter().chain(come).map(|piece| &piece.file).collect()
        }
        Task::LookUp { before, after, touched } => {
            of_sides([before, after]).chain(touched.iter().map(|piece| &piece.file)).collect()
        }
        Task::Compare { before, after } => of_sides([before, after]).collect(),
    }
}

impl WireTasks {
    pub fn new(shares: &[Vec<Task>], warehouse: &Warehouse) -> Result<Self> {
        let mut shared = Shared::default();
        let share =
            |tasks: &Vec<Task>| tasks.iter().map(|task| shared.pack(task.clone())).collect();
        let shares = shares.iter().map(share).collect();
        let view = |View { table, is_direct, lowest_level, has_own_writes }| {
            let table = WireTable::new(&table, warehouse)?;
            Ok(WireView { table, is_direct, lowest_level, has_own_writes })
        };
        let views = shared.views.into_iter().map(view).collect::<Result<_>>()?;
        Ok(Self { views, schemas: shared.schemas, shares })
    }

    pub fn open(self, warehouse: &Warehouse) -> Result<Vec<Vec<Task>>> {
        let view = |WireView { table, is_direct, lowest_level, has_own_writes }| {
            Ok(View { table: table.open(warehouse)?, is_direct, lowest_level, has_own_writes })
        };
        let views = self.views.into_iter().map(view).collect::<Result<_>>()?;
        let shared = Shared { views, schemas: self.schemas };
        let open = |task| {
            let task = shared.unpack(task)?;
            check_in_table(files_of(&task).into_iter()).map(|()| task)
        };
        self.shares.into_iter().map(|tasks| tasks.into_iter().map(open).collect()).collect()
    }
}

impl Shared {
    fn pack(&mut self, task: Task) -> WireTask {
        match task {
            Task::Split(kind, view, split) => {
                WireTask::Split { kind: kind as usize, view: self.pack_view(&view), split }
            }
            Task::Piece(kind, piece) => WireTask::Piece { kind: kind as usize, piece },
            Task::Cancel(delta) => WireTask::Cancel(delta),
            Task::LookUp { before, after, touched } => {
                let [before, after] = [before, after].map(|side| self.pack_side(side));
                WireTask::LookUp { before, after, touched }
            }
            Task::Compare { before, after } => {
                WireTask::Compare { before: self.pack_side(before), after: self.pack_side(after) }
            }
        }
    }

    fn unpack(&self, task: WireTask) -> Result<Task> {
        let kind_at = |kind: usize| found(RowKind::ALL.get(kind));
        Ok(match task {
            WireTask::Split { kind, view, split } => {
                Task::Split(kind_at(kind)?, found(self.views.get(view))?, split)
            }
            WireTask::Piece { kind, piece } => Task::Piece(kind_at(kind)?, piece),
            WireTask::Cancel(delta) => Task::Cancel(delta),
            WireTask::LookUp { before, after, touched } => {
                let (before, after) = (self.unpack_side(before)?, self.unpack_side(after)?);
                Task::LookUp { before, after, touched }
            }
            WireTask::Compare { before, after } => {
                Task::Compare { before: self.unpack_side(before)?, after: self.unpack_side(after)? }
            }
        })
    }

    fn pack_view(&mut self, view: &View) -> usize {
        let is_same = |known: &View| {
            known.table.is_at(&view.table)
                && known.table.schema() == view.table.schema()
                && known.is_direct == view.is_direct
                && known.counts_like(view)
        };
        self.views.iter().position(is_same).unwrap_or_else(|| {
            self.views.push(view.clone());
            self.views.len() - 1
        })
    }

    fn pack_side(&mut self, Side { view, files }: Side) -> WireSide {
        let files =
            files.into_iter().map(|(bucket, KeyedFile { file, written, min_key, max_key })| {
                self.schemas.insert(file.meta.schema_id, written);
                (bucket, file, min_key, max_key)
            });
        WireSide { files: files.collect(), view: self.pack_view(&view) }
    }

    fn unpack_side(&self, WireSide { view, files }: WireSide) -> Result<Side> {
        let files = files.into_iter().map(|(bucket, file, min_key, max_key)| {
            let written = found(self.schemas.get(&file.meta.schema_id))?;
            Ok((bucket, KeyedFile { file, written, min_key, max_key }))
        });
        Ok(Side { view: found(self.views.get(view))?, files: files.collect::<Result<_>>()? })
    }
}

fn found<T: Clone>(item: Option<&T>) -> Result<T> {
    item.cloned().ok_or_else(|| Error::internal("a task refers to something that was not sent"))
}
