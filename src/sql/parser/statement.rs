//! The statements that we parse ourselves.

use datafusion::common::TableReference;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use headwater_spec::{ColumnPath, DataField, Options, Position, SchemaChange};

pub enum Statement {
    Ddl(Ddl),
    Call(Call),
    Transaction(Control),
    CopyFrom(CopyFrom),
    /// `ALTER TABLE … DROP PARTITION`, as the `TRUNCATE` that does the same.
    DropPartitions(DataFusionStatement),
    DataFusion(DataFusionStatement),
}

#[derive(Debug, Clone)]
pub enum Control {
    Begin { is_read_only: bool },
    Set { is_read_only: bool },
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

pub enum Ddl {
    CreateDatabase { name: String, if_not_exists: bool },
    DropDatabase { name: String, if_exists: bool, cascade: bool },
    ShowDatabases,
    Use(String),
    CreateTable(Box<CreateTable>),
    AlterTable(AlterTable),
    CreateIndex(IndexStatement),
    DropIndex(IndexStatement),
    RenameTable { name: TableReference, if_exists: bool, new_name: TableReference },
    ShowCreate(TableReference),
    DropTable { name: TableReference, if_exists: bool },
    CreateView(CreateView),
    CommentOnView(TableReference, Option<String>),
    DropView { name: TableReference, if_exists: bool },
}

/// `CREATE [OR REPLACE] [TEMPORARY] TABLE | VIEW [IF NOT EXISTS] name`.
#[derive(Clone)]
pub struct Creation {
    pub name: TableReference,
    pub if_exists: IfExists,
    pub is_temporary: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Keep,
    Replace,
}

pub struct CreateView {
    pub creation: Creation,
    /// Other names for the first of the query's columns.
    pub columns: Vec<String>,
    pub comment: Option<String>,
    pub query: String,
}

/// `COPY table [(columns)] FROM 'path' [WITH] [(options)]`.
pub struct CopyFrom {
    pub table: TableReference,
    pub columns: Vec<String>,
    pub path: String,
    /// Their names are in lower case.
    pub options: Vec<(String, String)>,
}

/// `[CONSTRAINT name] CHECK (sql)`.
pub struct Check {
    pub name: Option<String>,
    pub sql: String,
}

/// `CALL [sys.]name(value, name => value)`.
pub struct Call {
    pub procedure: String,
    pub arguments: Vec<(Option<String>, ast::Expr)>,
}

pub struct AlterTable {
    pub name: TableReference,
    pub if_exists: bool,
    pub actions: Vec<AlterAction>,
}

pub enum AlterAction {
    Change(SchemaChange),
    AddColumn {
        parent: ColumnPath,
        column: Box<ColumnDefinition>,
        position: Position,
        if_not_exists: bool,
    },
    DropColumnIfExists(ColumnPath),
    /// A `NOT NULL`, which is accepted only where it holds already.
    KeepNotNull(ColumnPath),
    /// With the SQL of its value.
    SetDefault(ColumnPath, String),
    AddCheck(Check),
    DropCheck {
        name: String,
        if_exists: bool,
    },
}

pub struct CreateTable {
    pub creation: Creation,
    /// The table whose definition it starts from.
    pub like: Option<TableReference>,
    pub columns: Vec<ColumnDefinition>,
    pub checks: Vec<Check>,
    pub primary_key: Vec<String>,
    pub partition_keys: Vec<String>,
    pub options: Options,
    pub comment: Option<String>,
    pub query: Option<Box<ast::Query>>,
}

pub struct ColumnDefinition {
    pub field: DataField,
    /// As SQL.
    pub default: Option<String>,
    pub checks: Vec<Check>,
    pub is_primary_key: bool,
}

/// `[IF [NOT] EXISTS] [name] ON table [USING btree] (column)`.
pub struct IndexStatement {
    pub table: TableReference,
    pub column: String,
    /// Whether it is no error that there is nothing to do.
    pub is_conditional: bool,
}
