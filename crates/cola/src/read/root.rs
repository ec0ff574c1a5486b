//! A root: the pair of a single group from which every query starts.

use headwater_base::Result;

use super::{Cursor, Pair, Run};
use crate::file::Id;

/// One unchanging state of a COLA. It is cheap to clone, and it keeps all its files mapped and
/// pinned. The default root is empty and has no files.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Root {
    head: Option<Pair>,
}

impl Root {
    pub(crate) fn from_head(head: Pair) -> Result<Self> {
        if head.groups() > 1 {
            return Err(head.index().damaged("it is named as a root but has several groups"));
        }
        Ok(Self { head: Some(head) })
    }

    /// Every contribution for `key`, in the order of [`Self::runs`].
    pub fn lookup<'a>(&'a self, key: &'a [u8]) -> Cursor<'a> {
        Cursor::new(self.start(), key)
    }

    /// The runs that it reaches, newest first if a [`Scheduler`](crate::Scheduler) made it.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.pairs().flat_map(|pair| pair.sources().runs())
    }

    /// The pair at the top, for building further indexes on this root.
    pub fn head(&self) -> Option<&Pair> {
        self.head.as_ref()
    }

    /// Reads every file in full, and checks checksums, key order and borrowed keys.
    ///
    /// Queries do not need this: they check each block the first time they read it.
    pub fn verify(&self) -> Result<()> {
        self.runs().try_for_each(Run::verify)?;
        self.pairs().try_for_each(Pair::verify)
    }

    pub(crate) fn id(&self) -> Option<Id> {
        self.head.as_ref().map(Pair::id)
    }

    /// The pair and the group at which every search begins, unless there are no keys.
    pub(super) fn start(&self) -> Option<(&Pair, usize)> {
        self.head.as_ref().filter(|head| head.groups() > 0).map(|head| (head, 0))
    }

    fn pairs(&self) -> impl Iterator<Item = &Pair> {
        self.head.iter().flat_map(Pair::chain)
    }
}
