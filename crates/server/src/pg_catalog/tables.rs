//! The catalog's tables: their columns, and the schema that gives them to DataFusion.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::MemTable;
use datafusion::scalar::ScalarValue;
use headwater::Error;
use itertools::Itertools;

use self::Kind::*;
use super::rows::{self, Row};
use super::state::{SCHEMA, State};

/// The type of a column, and its value in a row that says nothing of it.
#[derive(Clone, Copy)]
enum Kind {
    Oid,
    Small,
    Int,
    MinusOne,
    Real,
    False,
    True,
    Empty,
    Text(&'static str),
    Null,
    NullNumbers,
    NullOids,
    NullTexts,
}

pub struct Table {
    pub name: &'static str,
    /// The names of those of each kind.
    columns: &'static [(Kind, &'static str)],
    /// `None` if we have nothing of its kind.
    pub rows: Option<fn(&State) -> Vec<Row>>,
    /// Whether its rows are the warehouse's objects.
    pub lists_objects: bool,
}

const fn of_objects(
    name: &'static str,
    rows: fn(&State) -> Vec<Row>,
    columns: &'static [(Kind, &'static str)],
) -> Table {
    Table { name, columns, rows: Some(rows), lists_objects: true }
}

const fn fixed(
    name: &'static str,
    rows: fn(&State) -> Vec<Row>,
    columns: &'static [(Kind, &'static str)],
) -> Table {
    Table { name, columns, rows: Some(rows), lists_objects: false }
}

const fn empty(name: &'static str, columns: &'static [(Kind, &'static str)]) -> Table {
    Table { name, columns, rows: None, lists_objects: false }
}

const TABLES: &[Table] = &[
    of_objects(
        "pg_namespace",
        rows::namespaces,
        &[(Oid, "oid nspowner"), (Empty, "nspname"), (NullTexts, "nspacl")],
    ),
    of_objects(
        "pg_class",
        rows::classes,
        &[
            (
                Oid,
                "oid relnamespace reltype reloftype relowner relam relfilenode reltablespace reltoastrelid",
            ),
            (Empty, "relname relkind relpersistence"),
            (Text("d"), "relreplident"),
            (Small, "relnatts relchecks"),
            (Int, "relpages"),
            (Real, "reltuples"),
            (
                False,
                "relhasindex relhasrules relhastriggers relhassubclass relrowsecurity relforcerowsecurity relispartition relisshared",
            ),
            (True, "relispopulated"),
            (Null, "relpartbound"),
            (NullTexts, "reloptions relacl"),
        ],
    ),
    of_objects(
        "pg_attribute",
        rows::attributes,
        &[
            (Oid, "attrelid atttypid attcollation"),
            (Empty, "attname attidentity attgenerated attcompression"),
            (Text("p"), "attstorage"),
            (Small, "attnum attlen attndims attinhcount"),
            (MinusOne, "atttypmod attstattarget"),
            (False, "attnotnull atthasdef attisdropped atthasmissing"),
            (True, "attislocal"),
            (NullTexts, "attacl attoptions attfdwoptions"),
        ],
    ),
    of_objects(
        "pg_attrdef",
        rows::defaults,
        &[(Oid, "oid adrelid"), (Small, "adnum"), (Empty, "adbin")],
    ),
    of_objects(
        "pg_index",
        rows::indexes,
        &[
            (Oid, "indexrelid indrelid"),
            (Small, "indnatts indnkeyatts"),
            (
                False,
                "indisunique indisprimary indisexclusion indisclustered indisreplident indnullsnotdistinct",
            ),
            (True, "indisvalid indisready indislive indimmediate"),
            (NullNumbers, "indkey indoption"),
            (NullOids, "indclass indcollation"),
            (Null, "indexprs indpred"),
        ],
    ),
    of_objects(
        "pg_constraint",
        rows::constraints,
        &[
            (Oid, "oid connamespace conrelid contypid conindid conparentid confrelid"),
            (Empty, "conname contype confupdtype confdeltype confmatchtype"),
            (False, "condeferrable condeferred connoinherit"),
            (True, "convalidated conislocal"),
            (Small, "coninhcount"),
            (NullNumbers, "conkey confkey"),
            (Null, "conbin"),
        ],
    ),
    of_objects(
        "pg_description",
        rows::descriptions,
        &[(Oid, "objoid classoid"), (Int, "objsubid"), (Empty, "description")],
    ),
    of_objects(
        "pg_tables",
        rows::tables,
        &[
            (Empty, "schemaname tablename tableowner"),
            (Null, "tablespace"),
            (False, "hasindexes hasrules hastriggers rowsecurity"),
        ],
    ),
    of_objects("pg_views", rows::views, &[(Empty, "schemaname viewname viewowner definition")]),
    of_objects(
        "pg_indexes",
        rows::index_names,
        &[(Empty, "schemaname tablename indexname indexdef"), (Null, "tablespace")],
    ),
    // These two are `information_schema`'s, where DataFusion lacks them.
    of_objects(
        "table_constraints",
        rows::table_constraints,
        &[(
            Empty,
            "constraint_catalog constraint_schema constraint_name table_catalog table_schema table_name constraint_type",
        )],
    ),
    of_objects(
        "key_column_usage",
        rows::key_columns,
        &[
            (
                Empty,
                "constraint_catalog constraint_schema constraint_name table_catalog table_schema table_name column_name",
            ),
            (Int, "ordinal_position"),
        ],
    ),
    fixed(
        "pg_type",
        rows::types,
        &[
            (Oid, "oid typnamespace typowner typrelid typelem typarray typbasetype typcollation"),
            (Empty, "typname typcategory typinput typoutput typreceive typsend"),
            (Text("b"), "typtype"),
            (Text(","), "typdelim"),
            (Small, "typlen"),
            (Int, "typndims"),
            (MinusOne, "typtypmod"),
            (False, "typnotnull typbyval"),
            (True, "typisdefined"),
            (Null, "typdefault"),
        ],
    ),
    fixed(
        "pg_database",
        rows::databases,
        &[
            (Oid, "oid datdba dattablespace"),
            (Empty, "datname"),
            (Int, "encoding"),
            (MinusOne, "datconnlimit"),
            (Text("C"), "datcollate datctype"),
            (Text("c"), "datlocprovider"),
            (False, "datistemplate"),
            (True, "datallowconn"),
            (Null, "daticulocale daticurules"),
            (NullTexts, "datacl"),
        ],
    ),
    fixed(
        "pg_roles",
        rows::roles,
        &[
            (Oid, "oid"),
            (Empty, "rolname"),
            (MinusOne, "rolconnlimit"),
            (False, "rolsuper rolcreaterole rolcreatedb rolreplication rolbypassrls"),
            (True, "rolinherit rolcanlogin"),
            (Null, "rolvaliduntil"),
        ],
    ),
    fixed("pg_am", rows::methods, &[(Oid, "oid"), (Empty, "amname amtype")]),
    fixed("pg_settings", rows::settings, &[(Empty, "name setting"), (Null, "unit")]),
    fixed("pg_get_keywords", rows::keywords, &[(Empty, "word"), (Text("R"), "catcode")]),
    empty("pg_collation", &[(Oid, "oid collnamespace"), (Empty, "collname")]),
    empty(
        "pg_depend",
        &[
            (Oid, "classid objid refclassid refobjid"),
            (Int, "objsubid refobjsubid"),
            (Empty, "deptype"),
        ],
    ),
    empty("pg_enum", &[(Oid, "oid enumtypid"), (Real, "enumsortorder"), (Empty, "enumlabel")]),
    empty("pg_extension", &[(Oid, "oid extnamespace"), (Empty, "extname extversion")]),
    empty("pg_inherits", &[(Oid, "inhrelid inhparent"), (Int, "inhseqno")]),
    empty("pg_matviews", &[(Empty, "schemaname matviewname definition")]),
    empty("pg_opclass", &[(Oid, "oid"), (Empty, "opcname"), (True, "opcdefault")]),
    empty("pg_partitioned_table", &[(Oid, "partrelid")]),
    empty("pg_policy", &[(Oid, "oid polrelid")]),
    empty("pg_proc", &[(Oid, "oid pronamespace"), (Empty, "proname prokind")]),
    empty("pg_publication", &[(Oid, "oid")]),
    empty("pg_range", &[(Oid, "rngtypid rngsubtype rngmultitypid")]),
    empty("pg_rewrite", &[(Oid, "oid ev_class")]),
    empty("pg_sequence", &[(Oid, "seqrelid")]),
    empty("pg_shdescription", &[(Oid, "objoid classoid"), (Empty, "description")]),
    empty("pg_statistic_ext", &[(Oid, "oid stxrelid")]),
    empty("pg_tablespace", &[(Oid, "oid"), (Empty, "spcname")]),
    empty("pg_trigger", &[(Oid, "oid tgrelid"), (Empty, "tgname")]),
];

pub fn table(name: &str) -> Option<&'static Table> {
    TABLES.iter().find(|table| table.name == name)
}

impl Kind {
    fn default(self) -> Result<ScalarValue> {
        let no_list = |items| ScalarValue::try_from(DataType::new_list(items, true));
        Ok(match self {
            Oid => 0_u32.into(),
            Small => 0_i16.into(),
            Int => 0.into(),
            MinusOne => (-1).into(),
            Real => (-1_f32).into(),
            False => false.into(),
            True => true.into(),
            Empty => "".into(),
            Text(text) => text.into(),
            Null => ScalarValue::Utf8(None),
            NullNumbers => no_list(DataType::Int16)?,
            NullOids => no_list(DataType::UInt32)?,
            NullTexts => no_list(DataType::Utf8)?,
        })
    }
}

impl Table {
    fn batch(&self, state: &State) -> Result<RecordBatch> {
        let rows = self.rows.map(|rows| rows(state)).unwrap_or_default();
        let column = |(kind, name): (Kind, &str)| {
            let default = kind.default()?;
            let value = |row: &Row| {
                row.iter()
                    .find(|(own, _)| *own == name)
                    .map_or(&default, |(_, value)| value)
                    .clone()
            };
            let values = match rows.is_empty() {
                true => new_empty_array(&default.data_type()),
                false => ScalarValue::iter_to_array(rows.iter().map(value))?,
            };
            Result::<_>::Ok((Field::new(name, default.data_type(), true), values))
        };
        let names = self
            .columns
            .iter()
            .flat_map(|(kind, names)| names.split(' ').map(|name| (*kind, name)));
        let (fields, columns): (Vec<_>, _) =
            names.map(column).process_results(|all| all.unzip())?;
        Ok(RecordBatch::try_new(Schema::new(fields).into(), columns)?)
    }
}

#[derive(Debug)]
pub struct Tables(pub Arc<State>);

#[async_trait]
impl SchemaProvider for Tables {
    /// `SHOW TABLES` is to list the same through every door.
    fn table_names(&self) -> Vec<String> {
        Vec::new()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let table =
            table(name).ok_or_else(|| Error::no_such_table(format_args!("{SCHEMA}.{name}")))?;
        let rows = table.batch(&self.0)?;
        Ok(Some(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?)))
    }

    fn table_exist(&self, name: &str) -> bool {
        table(name).is_some()
    }
}
