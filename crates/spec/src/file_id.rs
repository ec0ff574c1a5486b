//! The UUID in the name of each data, index and manifest file, `<prefix><uuid>-<number>`.
//!
//! Other engines take a name as it comes, and put a random UUID of version 4 in theirs. Ours is of
//! version 8, which leaves the layout to its maker, so a name tells that we wrote the file. Its
//! last four bytes can say for which table.

use uuid::{Builder, Uuid, Version};

const UUID_CHARS: usize = uuid::fmt::Hyphenated::LENGTH;

#[derive(Debug, Clone, Copy, PartialEq, Eq, derive_more::Display)]
pub struct FileId(Uuid);

impl FileId {
    pub fn new(unique: Uuid) -> Self {
        Self(Builder::from_custom_bytes(unique.into_bytes()).into_uuid())
    }

    /// This id, for the table with that [mark](Self::table_mark).
    pub fn for_table(self, mark: u32) -> Self {
        Self(Uuid::from_u128(self.0.as_u128() >> 32 << 32 | u128::from(mark)))
    }

    pub fn table_mark(self) -> u32 {
        self.0.as_u128() as u32
    }

    /// The id and the number in a file's name, if we wrote the file.
    pub fn parse(name: &str) -> Option<(Self, u64)> {
        let (head, tail) = name.rsplit_once('-')?;
        let id = Uuid::try_parse(head.get(head.len().checked_sub(UUID_CHARS)?..)?).ok()?;
        let number = tail.split('.').next()?.parse().ok()?;
        (id.get_version() == Some(Version::Custom)).then_some((Self(id), number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_who_wrote_the_file() {
        let ours = "my-data-0543ef73-01ec-807c-8d70-6dcf0000002a-17.parquet";
        let (id, number) = FileId::parse(ours).unwrap();
        assert_eq!((id.table_mark(), id.for_table(7).table_mark(), number), (42, 7, 17));
        for other in [&ours.replace("-807c", "-407c"), "data-1.parquet", "é-1", ""] {
            assert_eq!(FileId::parse(other), None, "{other}");
        }
    }
}
