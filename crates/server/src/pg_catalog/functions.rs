//! The functions of PostgreSQL that tell of the session and of the catalog.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::TableReference;
use datafusion::common::utils::quote_identifier;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};
use datafusion::scalar::ScalarValue;
use headwater::{Error, Result};
use itertools::Itertools;

use self::Returns::*;
use super::objects::Class;
use super::rows::{CATALOG_OID, CLASS_OID, CONSTRAINT_OID, index_definition};
use super::state::{SCHEMA, State};
use crate::settings::VERSION;
use crate::values::{SCALARS, Scalar, Type};

#[derive(Debug, Clone, Copy)]
enum Returns {
    Bool,
    Int,
    Oid,
    Text,
    Texts,
}

/// It is given one row's arguments, and may leave NULL without a type.
type Body = fn(&Call) -> Result<ScalarValue>;

#[derive(Debug)]
pub struct Definition {
    name: &'static str,
    returns: Returns,
    body: Body,
    /// Whether it looks at the warehouse's objects.
    pub needs_objects: bool,
}

const fn plain(name: &'static str, returns: Returns, body: Body) -> Definition {
    Definition { name, returns, body, needs_objects: false }
}

const fn of_objects(name: &'static str, returns: Returns, body: Body) -> Definition {
    Definition { name, returns, body, needs_objects: true }
}

const NULL: Body = |_| Ok(ScalarValue::Null);
const TRUE: Body = |_| Ok(true.into());
const USER: Body = |call| Ok(call.state.identity.user.as_str().into());
const DATABASE: Body = |call| Ok(call.state.identity.database.as_str().into());

const FUNCTIONS: &[Definition] = &[
    plain("version", Text, |_| {
        Ok(format!("PostgreSQL {VERSION} (headwater {})", env!("CARGO_PKG_VERSION")).into())
    }),
    plain("current_catalog", Text, DATABASE),
    plain("current_database", Text, DATABASE),
    plain("current_user", Text, USER),
    plain("session_user", Text, USER),
    plain("pg_get_userbyid", Text, USER),
    plain("current_schema", Text, |call| Ok(call.state.current_database().into())),
    plain("current_schemas", Texts, |call| {
        let names = call
            .is_true(0)
            .then(|| SCHEMA.into())
            .into_iter()
            .chain([call.state.current_database().into()]);
        Ok(ScalarValue::List(ScalarValue::new_list_nullable(&names.collect_vec(), &DataType::Utf8)))
    }),
    plain("current_setting", Text, |call| {
        let value =
            call.state.settings.lock().get(call.text(0).unwrap_or_default()).map(Into::into);
        value.or_else(|error| if call.is_true(1) { Ok(ScalarValue::Null) } else { Err(error) })
    }),
    plain("set_config", Text, |call| {
        const MOST: usize = 1000;
        let ([name, value], mut asked) =
            ([0, 1].map(|at| call.text(at).unwrap_or_default()), call.state.asked.lock());
        if asked.len() >= MOST {
            return Err(Error::invalid(format!(
                "a statement calls set_config at most {MOST} times"
            )));
        }
        asked.push((name.into(), value.into(), call.is_true(2)));
        Ok(value.into())
    }),
    plain("pg_backend_pid", Int, |call| Ok(call.state.identity.id.into())),
    plain("pg_is_in_recovery", Bool, |_| Ok(false.into())),
    plain("pg_my_temp_schema", Oid, |_| Ok(0_u32.into())),
    plain("pg_encoding_to_char", Text, |_| Ok("UTF8".into())),
    plain("pg_type_is_visible", Bool, TRUE),
    plain("has_database_privilege", Bool, TRUE),
    // There are no locks, sequences or comments of this kind.
    plain("pg_advisory_unlock_all", Text, NULL),
    plain("pg_get_serial_sequence", Text, NULL),
    plain("shobj_description", Text, NULL),
    plain("pg_get_partkeydef", Text, NULL),
    // A list of tables shows no sizes, which `t$storage` has.
    plain("pg_table_size", Int, NULL),
    plain("pg_total_relation_size", Int, NULL),
    plain("pg_size_pretty", Text, |call| {
        Ok(call.number(0).map(|bytes| format!("{bytes} bytes")).into())
    }),
    plain("pg_get_expr", Text, |call| Ok(call.text(0).into())),
    plain("quote_ident", Text, |call| {
        Ok(call.text(0).map(|name| quote_identifier(name).into_owned()).into())
    }),
    plain("format_type", Text, |call| {
        Ok(call.oid(0).map(|oid| type_name(oid, call.number(1).unwrap_or(-1))).into())
    }),
    plain("to_regtype", Oid, |call| Ok(call.oid(0).or_else(|| type_named(call.text(0)?)).into())),
    of_objects("to_regclass", Oid, |call| Ok(call.class_oid(0).into())),
    // No table is a partition of another.
    of_objects("pg_partition_ancestors", Oid, |call| Ok(call.class_oid(0).into())),
    of_objects("regclass", Oid, |call| match (call.class_oid(0), call.text(0)) {
        (None, Some(name)) => Err(Error::no_such_table(name)),
        (oid, _) => Ok(oid.into()),
    }),
    of_objects("regclass_name", Text, |call| {
        call.of_class(0, |class| {
            let database =
                Some(&class.database).filter(|own| **own != call.state.current_database());
            Some(
                database
                    .into_iter()
                    .chain([&class.name])
                    .map(|name| quote_identifier(name))
                    .join("."),
            )
        })
    }),
    of_objects("to_regnamespace", Oid, |call| Ok(call.namespace(0).map(|(_, oid)| oid).into())),
    of_objects("regnamespace_name", Text, |call| {
        Ok(call.namespace(0).map(|(name, _)| name).into())
    }),
    of_objects("pg_table_is_visible", Bool, |call| {
        call.of_class(0, |class| Some(class.database == call.state.current_database()))
    }),
    of_objects("pg_get_viewdef", Text, |call| call.of_class(0, |class| class.query.clone())),
    of_objects("pg_get_indexdef", Text, |call| {
        call.of_class(0, |class| match call.number(1).unwrap_or(0) {
            0 => index_definition(&call.state.objects(), class),
            number => Some(
                quote_identifier(
                    &class.index.as_ref()?.keys.get((number as usize).wrapping_sub(1))?.1,
                )
                .into_owned(),
            ),
        })
    }),
    of_objects("pg_get_constraintdef", Text, |call| {
        Ok(call
            .oid(0)
            .and_then(|oid| Some(call.state.objects().constraints.get(&oid)?.definition.clone()))
            .into())
    }),
    of_objects("obj_description", Text, |call| call.of_class(0, |class| class.comment.clone())),
    of_objects("col_description", Text, |call| {
        call.of_class(0, |class| {
            class.attributes.get((call.number(1)? as usize).wrapping_sub(1))?.comment.clone()
        })
    }),
    of_objects("has_table_privilege", Bool, |call| {
        call.of_class(call.values.len().saturating_sub(2), |class| {
            Some(call.has_privilege(&class.database))
        })
    }),
    of_objects("has_schema_privilege", Bool, |call| {
        Ok(call
            .namespace(call.values.len().saturating_sub(2))
            .is_some_and(|(name, _)| call.has_privilege(&name))
            .into())
    }),
];

pub fn definition(name: &str) -> Option<&'static Definition> {
    FUNCTIONS.iter().find(|function| function.name == name)
}

/// Their names have the schema in them, so that only a statement that was respelled finds them.
pub fn all(state: &Arc<State>) -> impl Iterator<Item = ScalarUDF> {
    FUNCTIONS.iter().map(|definition| {
        let volatility =
            if definition.name == "set_config" { Volatility::Volatile } else { Volatility::Stable };
        let signature =
            Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], volatility);
        let name = format!("{SCHEMA}.{}", definition.name);
        Function { name, definition, signature, state: Arc::clone(state) }.into()
    })
}

struct Call<'a> {
    state: &'a State,
    values: Vec<ScalarValue>,
}

impl Call<'_> {
    fn text(&self, at: usize) -> Option<&str> {
        self.values.get(at)?.try_as_str()?
    }

    fn number(&self, at: usize) -> Option<i64> {
        self.values.get(at)?.cast_to(&DataType::Int64).ok()?.try_into().ok()
    }

    fn oid(&self, at: usize) -> Option<u32> {
        self.number(at)?.try_into().ok()
    }

    fn is_true(&self, at: usize) -> bool {
        let truth = self.values.get(at).and_then(|value| value.cast_to(&DataType::Boolean).ok());
        truth == Some(true.into())
    }

    /// A table may be given by its id or by its name.
    fn class_oid(&self, at: usize) -> Option<u32> {
        self.oid(at).or_else(|| {
            let (name, current) =
                (TableReference::parse_str(self.text(at)?), self.state.current_database());
            let is_it = |class: &Class| {
                class.name == name.table() && class.database == name.schema().unwrap_or(&current)
            };
            match name.table() {
                "pg_class" => Some(CLASS_OID),
                "pg_constraint" => Some(CONSTRAINT_OID),
                _ => self
                    .state
                    .objects()
                    .classes
                    .iter()
                    .find(|(_, class)| is_it(class))
                    .map(|(oid, _)| *oid),
            }
        })
    }

    fn of_class<T>(&self, at: usize, get: impl FnOnce(&Class) -> Option<T>) -> Result<ScalarValue>
    where
        ScalarValue: From<Option<T>>,
    {
        Ok(self.class_oid(at).and_then(|oid| get(self.state.objects().classes.get(&oid)?)).into())
    }

    fn namespace(&self, at: usize) -> Option<(String, u32)> {
        let (objects, name) =
            (self.state.objects(), self.text(at).map(|name| name.trim_matches('"')));
        let mut all = objects
            .namespaces
            .iter()
            .map(|(own, oid)| (&**own, *oid))
            .chain([(SCHEMA, CATALOG_OID)]);
        all.find(|(own, oid)| Some(*own) == name || Some(*oid) == self.oid(at))
            .map(|(own, oid)| (own.into(), oid))
    }

    /// The last argument lists privileges, of which one is enough.
    fn has_privilege(&self, database: &str) -> bool {
        let wanted =
            self.text(self.values.len().saturating_sub(1)).unwrap_or_default().to_uppercase();
        wanted.contains("SELECT")
            || wanted.contains("USAGE")
            || self.state.identity.access.may_write(database)
    }
}

/// As a table's definition has it.
fn type_name(oid: u32, modifier: i64) -> String {
    let Some(own) = Type::with_oid(oid) else { return "-".into() };
    let (sql, brackets) = (own.scalar.facts().sql, if own.is_array { "[]" } else { "" });
    match own.scalar {
        _ if modifier < 0 => format!("{sql}{brackets}"),
        Scalar::Numeric => {
            format!("{sql}({},{}){brackets}", (modifier - 4) >> 16, (modifier - 4) & 0xFFFF)
        }
        Scalar::Bpchar | Scalar::Varchar => format!("{sql}({}){brackets}", modifier - 4),
        _ => sql.replacen(' ', &format!("({modifier}) "), 1) + brackets,
    }
}

fn type_named(name: &str) -> Option<u32> {
    let name = name.to_lowercase();
    let name = name.strip_prefix("pg_catalog.").unwrap_or(&name);
    let items = name.strip_suffix("[]").or(name.strip_prefix('_'));
    let facts = SCALARS.iter().find(|own| [own.name, own.sql].contains(&items.unwrap_or(name)))?;
    Some(if items.is_some() { facts.array_oid } else { facts.oid })
}

#[derive(Debug)]
struct Function {
    name: String,
    definition: &'static Definition,
    signature: Signature,
    state: Arc<State>,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(match self.definition.returns {
            Bool => DataType::Boolean,
            Int => DataType::Int32,
            Oid => DataType::UInt32,
            Text => DataType::Utf8,
            Texts => DataType::new_list(DataType::Utf8, true),
        })
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::common::Result<ColumnarValue> {
        let (columns, returns) = (ColumnarValue::values_to_arrays(&call.args)?, call.return_type());
        let row = |row: usize| {
            // Arguments that are all constants have one row.
            let value =
                |column: &ArrayRef| ScalarValue::try_from_array(column, row.min(column.len() - 1));
            let values = columns.iter().map(value).try_collect()?;
            (self.definition.body)(&Call { state: &self.state, values })?.cast_to(returns)
        };
        let values: Vec<_> = (0..call.number_rows).map(row).try_collect()?;
        Ok(if values.is_empty() {
            new_empty_array(returns)
        } else {
            ScalarValue::iter_to_array(values)?
        }
        .into())
    }
}
