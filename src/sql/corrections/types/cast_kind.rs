//! What a cast's Arrow type does not say about it.
//!
//! It travels as the name of the cast's field, which DataFusion leaves empty in casts of its own.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::{Cast, Expr};
use headwater_spec::{DataField, TypeKind};

use crate::plans::map_parts;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CastKind<'a> {
    /// The statement has this type, with its precision.
    Precise,
    /// `TIMESTAMP` or `NUMERIC` without a precision, which drops no digit of its operand.
    Bare,
    Char(u32),
    VarChar(u32),
    /// Text that is checked.
    Json,
    Uuid,
    /// The value is stored in this column.
    Column(&'a str),
    CharColumn(&'a str),
    /// The cast has been corrected, and is not to be taken for one of DataFusion's.
    Corrected,
}

impl<'a> CastKind<'a> {
    pub fn of(field: &'a Field) -> Option<Self> {
        Some(match field.name().split_once(':')? {
            ("precise", _) => Self::Precise,
            ("bare", _) => Self::Bare,
            ("json", _) => Self::Json,
            ("uuid", _) => Self::Uuid,
            ("corrected", _) => Self::Corrected,
            ("char", length) => Self::Char(length.parse().ok()?),
            ("varchar", length) => Self::VarChar(length.parse().ok()?),
            ("column", name) => Self::Column(name),
            ("char column", name) => Self::CharColumn(name),
            _ => return None,
        })
    }

    pub fn on(self, data_type: DataType) -> FieldRef {
        let name = match self {
            Self::Precise => "precise:".to_owned(),
            Self::Bare => "bare:".to_owned(),
            Self::Json => "json:".to_owned(),
            Self::Uuid => "uuid:".to_owned(),
            Self::Corrected => "corrected:".to_owned(),
            Self::Char(length) => format!("char:{length}"),
            Self::VarChar(length) => format!("varchar:{length}"),
            Self::Column(name) => format!("column:{name}"),
            Self::CharColumn(name) => format!("char column:{name}"),
        };
        Arc::new(Field::new(name, data_type, true))
    }

    pub fn cast(self, value: Expr, to: DataType) -> Expr {
        Expr::Cast(Cast::new_from_field(value.into(), self.on(to)))
    }
}

/// `value` as a column stores it, in the place of the cast that DataFusion gave it for that.
pub fn assigned(value: Expr, column: &DataField) -> Expr {
    let data_type = column.kind().to_arrow();
    let is_theirs = |to: &Field| CastKind::of(to).is_none() && *to.data_type() == data_type;
    let value = match value.unalias() {
        Expr::Cast(cast) if is_theirs(&cast.field) => *cast.expr,
        other => other,
    };
    match column.kind() {
        TypeKind::Char(_) => CastKind::CharColumn(&column.name).cast(value, data_type),
        _ => CastKind::Column(&column.name).cast(value, data_type),
    }
}

/// The cast that a statement has where it names a type with its precision.
pub fn precise_cast(value: Expr, to: DataType) -> Expr {
    CastKind::Precise.cast(value, to)
}

/// Whether a cast leaves as it is every value that a column can hold.
pub fn keeps_values_of(cast: &Cast, column: &DataField) -> bool {
    match (CastKind::of(&cast.field), cast.field.data_type()) {
        (None | Some(CastKind::VarChar(u32::MAX)), to) if to.is_string() => {
            column.kind().is_string()
        }
        (None, to) => to.is_integer() && *to == column.kind().to_arrow(),
        _ => false,
    }
}

pub fn has_kind(expr: &Expr) -> bool {
    matches!(expr, Expr::Cast(cast) if CastKind::of(&cast.field).is_some())
}

/// A cast with a name would be nullable when it runs, and perhaps not when it is planned.
pub fn without_kinds(expr: Expr) -> Result<Expr> {
    map_parts(expr, |part| match part {
        Expr::Cast(cast) if CastKind::of(&cast.field).is_some() => {
            Ok(Expr::Cast(Cast::new(cast.expr, cast.field.data_type().clone())))
        }
        other => Ok(other),
    })
}
