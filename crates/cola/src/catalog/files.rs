//! The life of a file in the catalog: reserved, sealed and registered, then pinned and mapped.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use headwater_base::{Error, Result};

use super::database::{Commit, Sql};
use super::{Catalog, FILES};
use crate::file::{FileWriter, Id, Kind, MappedFile, Seal, Targets};
use crate::pin::Pin;
use crate::read::{MAX_DEPTH, Pair, Root, Run, Sources};

impl Catalog {
    /// Claims and pins a fresh id, and only then creates the file. So a file that the catalog does
    /// not know is always garbage.
    pub(crate) fn reserve(&self, kind: Kind) -> Result<FileWriter> {
        let id = Id::fresh();
        let pin = self.write(Commit::Lazy, |sql| {
            sql.execute("INSERT INTO files (id, kind) VALUES (?, ?)", (id, kind.name()))?;
            self.pin(sql, id)
        })?;
        FileWriter::create(id, kind, self.path_of(id, kind), pin, self.0.options.sync)
    }

    /// Records that a reserved file is complete, and registers the files that it leads to.
    pub(crate) fn seal(&self, file: MappedFile) -> Result<Arc<MappedFile>> {
        let Seal { id, length, checksum, .. } = file.seal();
        let Targets { native, main, secondary } = file.targets();
        self.write(Commit::Lazy, |sql| {
            self.require_sealed(sql, [native, main, secondary])?;
            let sealed = sql.execute(
                "UPDATE files SET length = ?, checksum = ?, native = ?, main = ?, secondary = ?
                 WHERE id = ? AND length IS NULL",
                (length, checksum, native, main, secondary, id),
            )?;
            if sealed == 0 {
                return Err(sql.damaged(format_args!("it has lost the reservation of file {id}")));
            }
            Ok(self.remember(file))
        })
    }

    /// Refuses files that belong to another catalog.
    pub(super) fn require_sealed(
        &self,
        sql: Sql<'_>,
        ids: impl IntoIterator<Item = Option<Id>>,
    ) -> Result<()> {
        for id in ids.into_iter().flatten() {
            if find_seal(sql, id)?.is_none() {
                return Err(Error::invalid(format_args!(
                    "file {id} is not in the catalog at {}. Copy its records to a new run there",
                    self.folder().display()
                )));
            }
        }
        Ok(())
    }

    pub(super) fn load_root(&self, sql: Sql<'_>, head: Option<Id>) -> Result<Root> {
        head.map_or(Ok(Root::default()), |head| Root::from_head(self.load_pair(sql, head)?))
    }

    pub(super) fn load_run(&self, sql: Sql<'_>, id: Id) -> Result<Run> {
        self.load_as(sql, id, Kind::Run).map(Run::new)
    }

    pub(super) fn load_pair(&self, sql: Sql<'_>, id: Id) -> Result<Pair> {
        self.load_chain(sql, id, 1)
    }

    fn load_chain(&self, sql: Sql<'_>, id: Id, depth: usize) -> Result<Pair> {
        let index = self.load_as(sql, id, Kind::Index)?;
        if depth > MAX_DEPTH {
            return Err(index.damaged("its main route does not end"));
        }
        let Targets { native, main, secondary } = index.targets();
        let sources = Sources {
            native: native.map(|id| self.load_run(sql, id)).transpose()?,
            main: main.map(|id| self.load_chain(sql, id, depth + 1)).transpose()?,
            secondary: secondary.map(|id| self.load_run(sql, id)).transpose()?,
        };
        Pair::new(index, sources)
    }

    fn load_as(&self, sql: Sql<'_>, id: Id, kind: Kind) -> Result<Arc<MappedFile>> {
        let file = self.load(sql, id)?;
        if file.kind() != kind {
            return Err(sql.damaged(format_args!("file {id} is not of kind {}", kind.name())));
        }
        Ok(file)
    }

    /// Shares the mapping that this handle has of a file, or else pins the file and maps it.
    pub(super) fn load(&self, sql: Sql<'_>, id: Id) -> Result<Arc<MappedFile>> {
        if let Some(file) = self.0.mapped.lock().get(&id).and_then(Weak::upgrade) {
            return Ok(file);
        }
        let seal = find_seal(sql, id)?
            .ok_or_else(|| sql.damaged(format_args!("it needs file {id} but does not list it")))?;
        let file = MappedFile::open(self.path_of(id, seal.kind), self.pin(sql, id)?)?;
        if file.seal() != seal {
            return Err(file.damaged("it is not the file that the catalog sealed"));
        }
        Ok(self.remember(file))
    }

    fn remember(&self, file: MappedFile) -> Arc<MappedFile> {
        let file = Arc::new(file);
        self.0.mapped.lock().insert(file.id(), Arc::downgrade(&file));
        file
    }

    fn pin(&self, sql: Sql<'_>, id: Id) -> Result<Pin> {
        let pin = Pin::new(&self.0.owner);
        sql.execute("INSERT INTO pins VALUES (?, ?, ?)", (self.0.owner.id, pin.serial, id))?;
        Ok(pin)
    }

    fn path_of(&self, id: Id, kind: Kind) -> PathBuf {
        self.folder().join(FILES).join(kind.file_name(id))
    }
}

fn find_seal(sql: Sql<'_>, id: Id) -> Result<Option<Seal>> {
    let query = "SELECT kind, length, checksum FROM files WHERE id = ? AND length IS NOT NULL";
    Ok(sql.row(query, [id])?.map(|(kind, length, checksum)| Seal { id, kind, length, checksum }))
}
