//! The last 100 bytes of a file, which say what it is.
//!
//! ```text
//!  0  16  the file's own id
//! 16  48  an index's native run, main pair and secondary run; zeros where there is none
//! 64   8  entries: the records of a run, or the length of an index's augmented order
//! 72   4  CRC-32 of the directory
//! 76   4  kind: 1 for a run, 2 for an index
//! 80   4  entries per block, always 16
//! 84   4  CRC-32 of the bytes above
//! 88   4  format version
//! 92   8  "HWTRCOLA"
//! ```

use headwater_base::{Error, Result};
use uuid::Uuid;

use super::{Id, Kind, take, take_usize};
use crate::STRIDE;

pub(super) const FOOTER_LEN: usize = 100;
const FIELDS_LEN: usize = 84;
const VERSION: u32 = 1;
const MAGIC: [u8; 8] = *b"HWTRCOLA";

/// The exact files that an index was built over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Targets {
    pub(crate) native: Option<Id>,
    pub(crate) main: Option<Id>,
    pub(crate) secondary: Option<Id>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Footer {
    pub(super) id: Id,
    pub(super) targets: Targets,
    pub(super) entries: usize,
    pub(super) directory_checksum: u32,
    pub(super) kind: Kind,
}

impl Footer {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = self.encode_fields();
        bytes.extend(self.checksum().to_le_bytes());
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend(MAGIC);
        bytes
    }

    /// Stands for the whole file: it covers the directory's checksum, which covers each block's.
    pub(super) fn checksum(&self) -> u32 {
        crc32fast::hash(&self.encode_fields())
    }

    fn encode_fields(&self) -> Vec<u8> {
        let Targets { native, main, secondary } = self.targets;
        let mut bytes = Vec::with_capacity(FOOTER_LEN);
        for id in [Some(self.id), native, main, secondary] {
            bytes.extend(id.map_or(Uuid::nil(), |id| id.0).as_bytes());
        }
        bytes.extend((self.entries as u64).to_le_bytes());
        bytes.extend(self.directory_checksum.to_le_bytes());
        bytes.extend((self.kind as u32).to_le_bytes());
        bytes.extend((STRIDE as u32).to_le_bytes());
        bytes
    }

    /// Decodes the end of `file`.
    pub(super) fn decode(file: &[u8]) -> Result<Self> {
        let foreign = || Error::malformed("it does not end like a COLA file");
        let rest = file.strip_suffix(&MAGIC).ok_or_else(foreign)?;
        let (rest, &version) = rest.split_last_chunk().ok_or_else(foreign)?;
        let version = u32::from_le_bytes(version);
        if version != VERSION {
            return Err(Error::unsupported(format_args!(
                "the file has format version {version} and this release reads {VERSION}. \
                 Open it with the release that wrote it"
            )));
        }
        let (rest, &checksum) = rest.split_last_chunk().ok_or_else(foreign)?;
        let fields = rest.last_chunk::<FIELDS_LEN>().ok_or_else(foreign)?;
        if crc32fast::hash(fields) != u32::from_le_bytes(checksum) {
            return Err(Error::malformed("its footer fails its checksum"));
        }
        Self::decode_fields(fields).ok_or_else(|| Error::malformed("its footer is impossible"))
    }

    fn decode_fields(mut bytes: &[u8]) -> Option<Self> {
        let mut next_id =
            || take(&mut bytes).map(Uuid::from_bytes).filter(|id| !id.is_nil()).map(Id);
        let id = next_id()?;
        let targets = Targets { native: next_id(), main: next_id(), secondary: next_id() };
        let entries = take_usize(&mut bytes)?;
        let mut next_u32 = || take(&mut bytes).map(u32::from_le_bytes);
        let (directory_checksum, kind, stride) = (next_u32()?, next_u32()?, next_u32()?);
        let kind = Kind::ALL.into_iter().find(|&known| known as u32 == kind)?;
        let footer = Self { id, targets, entries, directory_checksum, kind };
        (stride as usize == STRIDE).then_some(footer)
    }
}
