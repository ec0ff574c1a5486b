//! The rows of the catalog's tables.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::utils::quote_identifier;
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::keywords::RESERVED_FOR_COLUMN_ALIAS;

use super::objects::{Class, Constraint, Index, Objects};
use super::state::{SCHEMA, State};
use crate::values::SCALARS;

/// The values of some of a table's columns.
pub type Row = Vec<(&'static str, ScalarValue)>;

/// PostgreSQL's ids for what it always has.
pub const CATALOG_OID: u32 = 11;
pub const CLASS_OID: u32 = 1259;
pub const CONSTRAINT_OID: u32 = 2606;
const USER_OID: u32 = 10;
const TABLE_METHOD: u32 = 2;
const BTREE_METHOD: u32 = 403;
const UTF8: i32 = 6;
/// What `information_schema` calls the warehouse.
const CATALOG_NAME: &str = "paimon";

macro_rules! row {
    ($($name:ident: $value:expr),* $(,)?) => { vec![$((stringify!($name), ScalarValue::from($value))),*] };
}

fn list<T: Into<ScalarValue>>(items: impl Iterator<Item = T>, of: &DataType) -> ScalarValue {
    ScalarValue::List(ScalarValue::new_list_nullable(
        &items.map(Into::into).collect::<Vec<_>>(),
        of,
    ))
}

fn key_numbers(index: &Index) -> ScalarValue {
    list(index.keys.iter().map(|(number, _)| *number), &DataType::Int16)
}

fn namespace_of(objects: &Objects, class: &Class) -> u32 {
    objects.namespaces.get(&class.database).copied().unwrap_or_default()
}

pub fn namespaces(state: &State) -> Vec<Row> {
    let objects = state.objects();
    let all = objects.namespaces.iter().map(|(name, oid)| (name.as_str(), *oid));
    let all = all.chain([(SCHEMA, CATALOG_OID)]);
    all.map(|(name, oid)| row![oid: oid, nspname: name, nspowner: USER_OID]).collect()
}

pub fn classes(state: &State) -> Vec<Row> {
    let objects = state.objects();
    let row = |(oid, class): (&u32, &Class)| {
        let method = match class.kind() {
            "r" => TABLE_METHOD,
            "i" => BTREE_METHOD,
            _ => 0,
        };
        row![
            oid: *oid, relname: &*class.name, relnamespace: namespace_of(&objects, class),
            relkind: class.kind(), relowner: USER_OID, relam: method,
            relpersistence: if class.is_temporary { "t" } else { "p" },
            relnatts: class.attributes.len() as i16, relchecks: class.checks as i16,
            relhasindex: class.has_index,
        ]
    };
    objects.classes.iter().map(row).collect()
}

pub fn attributes(state: &State) -> Vec<Row> {
    let mut rows = Vec::new();
    for (oid, class) in &state.objects().classes {
        rows.extend((1_i16..).zip(&class.attributes).map(|(number, own)| {
            row![
                attrelid: *oid, attname: &*own.name, attnum: number, atttypid: own.of.oid(),
                attlen: own.of.length(), atttypmod: own.modifier, attndims: i16::from(own.of.is_array),
                attnotnull: own.is_required, atthasdef: own.default.is_some(),
            ]
        }));
    }
    rows
}

pub fn defaults(state: &State) -> Vec<Row> {
    let mut rows = Vec::new();
    for (oid, class) in &state.objects().classes {
        let all = (1_i16..).zip(&class.attributes);
        rows.extend(all.filter_map(|(number, own)| {
            Some(row![adrelid: *oid, adnum: number, adbin: own.default.as_deref()?])
        }));
    }
    rows
}

pub fn indexes(state: &State) -> Vec<Row> {
    let row = |(oid, class): (&u32, &Class)| {
        let index = class.index.as_ref()?;
        let (count, each) = (index.keys.len() as i16, || index.keys.iter());
        let oids = list(each().map(|_| 0_u32), &DataType::UInt32);
        Some(row![
            indexrelid: *oid, indrelid: index.table, indnatts: count, indnkeyatts: count,
            indisunique: index.is_primary, indisprimary: index.is_primary, indkey: key_numbers(index),
            indoption: list(each().map(|_| 0_i16), &DataType::Int16),
            indclass: oids.clone(), indcollation: oids,
        ])
    };
    state.objects().classes.iter().filter_map(row).collect()
}

/// Each with its id, its table and, for a primary key, its index.
fn all_constraints(
    objects: &Objects,
) -> impl Iterator<Item = (u32, &Constraint, &Class, Option<&Index>)> {
    objects.constraints.iter().filter_map(|(oid, own)| {
        let index = own.index.and_then(|index| objects.classes.get(&index)?.index.as_ref());
        Some((*oid, own, objects.classes.get(&own.table)?, index))
    })
}

pub fn constraints(state: &State) -> Vec<Row> {
    let objects = state.objects();
    let rows = all_constraints(&objects).map(|(oid, own, table, index)| {
        let mut row = row![
            oid: oid, conname: &*own.name, connamespace: namespace_of(&objects, table),
            conrelid: own.table, conindid: own.index.unwrap_or(0),
            contype: if index.is_some() { "p" } else { "c" },
        ];
        row.extend(index.map(|index| ("conkey", key_numbers(index))));
        row
    });
    rows.collect()
}

fn names_of(constraint: &Constraint, table: &Class) -> Row {
    row![
        constraint_catalog: CATALOG_NAME, constraint_schema: &*table.database,
        constraint_name: &*constraint.name, table_catalog: CATALOG_NAME,
        table_schema: &*table.database, table_name: &*table.name,
    ]
}

pub fn table_constraints(state: &State) -> Vec<Row> {
    let objects = state.objects();
    let rows = all_constraints(&objects).map(|(_, own, table, index)| {
        let kind = if index.is_some() { "PRIMARY KEY" } else { "CHECK" };
        [names_of(own, table), row![constraint_type: kind]].concat()
    });
    rows.collect()
}

pub fn key_columns(state: &State) -> Vec<Row> {
    let mut rows = Vec::new();
    for (_, own, table, index) in all_constraints(&state.objects()) {
        for (position, (_, name)) in (1..).zip(index.iter().flat_map(|index| &index.keys)) {
            rows.push(
                [names_of(own, table), row![column_name: &**name, ordinal_position: position]]
                    .concat(),
            );
        }
    }
    rows
}

pub fn descriptions(state: &State) -> Vec<Row> {
    let mut rows = Vec::new();
    for (oid, class) in &state.objects().classes {
        let comments =
            [&class.comment].into_iter().chain(class.attributes.iter().map(|own| &own.comment));
        rows.extend((0..).zip(comments).filter_map(|(number, comment)| {
            Some(row![objoid: *oid, classoid: CLASS_OID, objsubid: number, description: comment.as_deref()?])
        }));
    }
    rows
}

pub fn tables(state: &State) -> Vec<Row> {
    let (objects, user) = (state.objects(), &*state.identity.user);
    let tables = objects.classes.values().filter(|class| class.kind() == "r");
    tables.map(|own| row![schemaname: &*own.database, tablename: &*own.name, tableowner: user, hasindexes: own.has_index]).collect()
}

pub fn views(state: &State) -> Vec<Row> {
    let row = |own: &Class| {
        Some(
            row![schemaname: &*own.database, viewname: &*own.name, viewowner: &*state.identity.user, definition: own.query.as_deref()?],
        )
    };
    state.objects().classes.values().filter_map(row).collect()
}

pub fn index_names(state: &State) -> Vec<Row> {
    let objects = state.objects();
    let row = |own: &Class| {
        let table = objects.classes.get(&own.index.as_ref()?.table)?;
        let definition = index_definition(&objects, own)?;
        Some(
            row![schemaname: &*own.database, tablename: &*table.name, indexname: &*own.name, indexdef: definition],
        )
    };
    objects.classes.values().filter_map(row).collect()
}

pub fn index_definition(objects: &Objects, class: &Class) -> Option<String> {
    let index = class.index.as_ref()?;
    let [name, database, table] =
        [&class.name, &class.database, &objects.classes.get(&index.table)?.name]
            .map(|own| quote_identifier(own));
    let unique = if index.is_primary { "UNIQUE " } else { "" };
    Some(format!(
        "CREATE {unique}INDEX {name} ON {database}.{table} USING btree ({})",
        index.columns()
    ))
}

pub fn types(_: &State) -> Vec<Row> {
    let row = |oid: u32, name: String, routines: &str| {
        let routine = |verb: &str| format!("{routines}{verb}");
        row![
            oid: oid, typname: name, typnamespace: CATALOG_OID, typowner: USER_OID,
            typinput: routine("in"), typoutput: routine("out"), typreceive: routine("recv"), typsend: routine("send"),
        ]
    };
    let both = SCALARS.iter().flat_map(|own| {
        // Clients know a type by the name of its routines.
        let has_line = !matches!(own.category, "B" | "N" | "S" | "Z") && own.name != "bytea"
            || own.name == "numeric";
        let routines = format!("{}{}", own.name, if has_line { "_" } else { "" });
        let scalar = row![typarray: own.array_oid, typlen: own.length, typcategory: own.category];
        let array = row![typelem: own.oid, typlen: -1_i16, typcategory: "A"];
        [
            [row(own.oid, own.name.into(), &routines), scalar].concat(),
            [row(own.array_oid, format!("_{}", own.name), "array_"), array].concat(),
        ]
    });
    both.collect()
}

pub fn databases(state: &State) -> Vec<Row> {
    vec![row![oid: 1_u32, datname: &*state.identity.database, datdba: USER_OID, encoding: UTF8]]
}

/// A user sees no other.
pub fn roles(state: &State) -> Vec<Row> {
    vec![row![oid: USER_OID, rolname: &*state.identity.user]]
}

pub fn methods(_: &State) -> Vec<Row> {
    vec![
        row![oid: TABLE_METHOD, amname: "paimon", amtype: "t"],
        row![oid: BTREE_METHOD, amname: "btree", amtype: "i"],
    ]
}

pub fn settings(state: &State) -> Vec<Row> {
    state.settings.lock().all().map(|(name, value)| row![name: name, setting: value]).collect()
}

pub fn keywords(_: &State) -> Vec<Row> {
    RESERVED_FOR_COLUMN_ALIAS
        .iter()
        .map(|word| row![word: format!("{word:?}").to_lowercase()])
        .collect()
}
