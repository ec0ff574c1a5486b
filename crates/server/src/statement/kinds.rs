//! A statement that is ready to run, with its parameters and its columns.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use headwater::{Prepared, Result};
use headwater_base::sqlstate;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::copy::CopyOptions;
use crate::errors::error;
use crate::values::{Reading, Scalar, Type};

/// What a client gives for a parameter whose type it leaves to us.
const UNSPECIFIED: [u32; 2] = [0, 705];

pub struct Statement {
    pub kind: Kind,
    /// The types that its client gave the parameters.
    declared: Vec<u32>,
    parameters: OnceCell<Vec<Reading>>,
    /// The types of its columns as its client was told them, which it must keep to.
    pub told: Mutex<Option<Vec<Type>>>,
    /// Of its text.
    pub bytes: usize,
}

pub enum Kind {
    Empty,
    Engine(Prepared),
    /// SQL's `PREPARE` of this name.
    Prepare(String, Prepared),
    /// `None` is the default, and a local value lasts for the transaction.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    /// Without a name, each of these is for all.
    Reset(Option<String>),
    Show(Option<String>),
    Deallocate(Option<String>),
    Close(Option<String>),
    DiscardAll,
    /// It has nothing to do here, but pools send it.
    Idle(&'static str),
    Declare {
        name: String,
        is_binary: bool,
        is_held: bool,
        query: Arc<Statement>,
    },
    /// `None` is all rows. Unless it `gives_rows`, it is a `MOVE`.
    Fetch {
        name: String,
        count: Option<u64>,
        gives_rows: bool,
    },
    /// The table and its columns are as the statement spells them.
    CopyIn {
        table: String,
        columns: Option<String>,
        options: CopyOptions,
    },
    CopyOut {
        query: Prepared,
        options: CopyOptions,
    },
}

/// Hands the text of a statement to a session.
pub type Prepare<'a> = &'a dyn Fn(String) -> Result<Prepared>;

/// A column of a result.
#[derive(Debug, Clone)]
pub struct Heading {
    pub name: String,
    pub of: Type,
    pub modifier: i32,
}

impl Heading {
    pub fn all(schema: &Schema) -> Result<Vec<Self>> {
        if i16::try_from(schema.fields().len()).is_err() {
            let message = format!("a result has at most {} columns", i16::MAX);
            return Err(error(sqlstate::PROGRAM_LIMIT_EXCEEDED, message));
        }
        let headings = schema.fields().iter().map(|field| Self {
            name: field.name().replace('\0', " "),
            of: Type::of(field.data_type()),
            modifier: Type::modifier_of(field.data_type()),
        });
        Ok(headings.collect())
    }

    pub fn types(headings: Option<&[Self]>) -> Vec<Type> {
        headings.unwrap_or_default().iter().map(|heading| heading.of).collect()
    }
}

impl Statement {
    pub(super) fn new(kind: Kind, declared: Vec<u32>, bytes: usize) -> Self {
        Self { kind, declared, parameters: OnceCell::new(), told: Mutex::default(), bytes }
    }

    /// The part of it that may have parameters.
    fn query(&self) -> Option<&Prepared> {
        match &self.kind {
            Kind::Engine(query) | Kind::CopyOut { query, .. } => Some(query),
            Kind::Declare { query, .. } => query.query(),
            _ => None,
        }
    }

    fn parameter_count(&self) -> usize {
        self.declared.len().max(self.query().map_or(0, Prepared::parameter_count))
    }

    /// How its parameters are read, if it takes no planning to know.
    pub fn known_parameters(&self) -> Option<&[Reading]> {
        let is_plain = |oid: &u32| {
            let is_json = |own: Type| matches!(own.scalar, Scalar::Json | Scalar::Jsonb);
            !UNSPECIFIED.contains(oid) && !Type::with_oid(*oid).is_some_and(is_json)
        };
        if !self.parameters.initialized()
            && self.declared.len() == self.parameter_count()
            && self.declared.iter().all(is_plain)
        {
            let _ = self.parameters.set(self.readings(Vec::new()));
        }
        self.parameters.get().map(Vec::as_slice)
    }

    pub async fn parameters(&self) -> &[Reading] {
        let infer = async || match self.query() {
            Some(query) => self.readings(query.parameter_types().await),
            None => self.readings(Vec::new()),
        };
        self.parameters.get_or_init(infer).await
    }

    fn readings(&self, mut targets: Vec<Option<DataType>>) -> Vec<Reading> {
        targets.resize(self.parameter_count(), None);
        let reading = |(at, target)| {
            let declared = self.declared.get(at).filter(|oid| !UNSPECIFIED.contains(oid));
            match (declared.map(|oid| Type::with_oid(*oid)), target) {
                (None, Some(target)) => Reading::to(target),
                // A type that we lack is read as its text.
                (own, target) => {
                    Reading { of: own.flatten().unwrap_or(Scalar::Text.into()), target }
                }
            }
        };
        targets.into_iter().enumerate().map(reading).collect()
    }

    /// The type that a client gave a parameter, if we do not have it.
    pub fn foreign_type(&self, parameter: usize) -> Option<u32> {
        let declared = self.declared.get(parameter).copied();
        declared.filter(|oid| !UNSPECIFIED.contains(oid) && Type::with_oid(*oid).is_none())
    }

    /// Whether it belongs in one transaction with the statements that are sent along with it.
    pub fn may_write(&self) -> bool {
        const OTHERS: [&str; 11] = [
            "BEGIN",
            "COMMIT",
            "EXPLAIN",
            "RELEASE",
            "ROLLBACK",
            "SAVEPOINT",
            "SELECT",
            "SET",
            "SHOW",
            "START TRANSACTION",
            "USE",
        ];
        match &self.kind {
            Kind::Engine(statement) => !OTHERS.contains(&statement.command()),
            kind => matches!(kind, Kind::CopyIn { .. }),
        }
    }
}
