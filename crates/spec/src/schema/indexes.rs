//! The BTree indexes that a table's options define.

use std::collections::BTreeMap;

use headwater_base::{Error, Result};

use crate::btree::{Codec, is_indexable};
use crate::options::BlockCompression;
use crate::{DataField, Options, TableSchema};

const OPTION_PREFIX: &str = "btree-index.";

/// How the payloads of one column are written.
#[derive(Debug, Clone)]
pub struct IndexDefinition {
    pub field: DataField,
    pub block_size: usize,
    pub codec: Codec,
}

impl IndexDefinition {
    /// The option that lists the indexed columns.
    pub const COLUMNS: &str = "pk-btree.index.columns";
    /// What follows `fields.<column>.` in the option that tunes one index.
    pub const OPTIONS: &str = "pk-btree.index.options";

    fn new(field: &DataField, table_options: &Options) -> Result<Self> {
        let options = with_column_options(&field.name, table_options)?;
        let codec = match options.btree_compression()? {
            // Each block names its own codec, so plain ones can stand in for any.
            BlockCompression::None | BlockCompression::Lzo => Codec::None,
            BlockCompression::Zstd => Codec::Zstd { level: options.btree_compression_level()? },
            BlockCompression::Lz4 => Codec::Lz4,
        };
        Ok(Self { field: field.clone(), block_size: options.btree_block_size()?.0 as usize, codec })
    }
}

impl TableSchema {
    /// The indexed columns. A faulty definition is left out, since it must not block a read.
    pub fn indexed_fields(&self) -> Vec<&DataField> {
        let names = self.options.btree_columns().unwrap_or_default().0;
        let is_indexed = |f: &&DataField| names.contains(&f.name) && is_indexable(f.kind());
        self.fields.iter().filter(is_indexed).collect()
    }

    pub fn indexes(&self) -> Result<Vec<IndexDefinition>> {
        let fields = self.indexed_fields().into_iter();
        fields.map(|field| IndexDefinition::new(field, &self.options)).collect()
    }
}

/// The table's options, and those in the JSON object that tunes this column's index.
fn with_column_options(column: &str, table_options: &Options) -> Result<Options> {
    let mut options = table_options.clone();
    let name = format!("fields.{column}.{}", IndexDefinition::OPTIONS);
    let Some(json) = table_options.get(&name).filter(|json| !json.trim().is_empty()) else {
        return Ok(options);
    };
    let invalid = |what: &str| Error::invalid(format!("option '{name}' {what}"));
    let own: BTreeMap<String, String> = serde_json::from_str(json)
        .map_err(|_| invalid(r#"is a JSON object of strings, such as {"block-size": "16 kb"}"#))?;
    for (key, value) in own {
        let key = match key.trim() {
            "" => return Err(invalid("cannot have a blank key")),
            key if key.starts_with(OPTION_PREFIX) || key.starts_with("fields.") => key.to_owned(),
            key => format!("{OPTION_PREFIX}{key}"),
        };
        if options.get(&key).is_some_and(|other| other != value) {
            return Err(invalid(&format!("contradicts '{key}': set only one of them")));
        }
        options.set(key, value);
    }
    Ok(options)
}
