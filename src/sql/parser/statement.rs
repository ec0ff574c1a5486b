//! The statements that we parse ourselves.

use datafusion::common::TableReference;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use headwater_spec::{ColumnPath, DataField, Options, Position, SchemaChange};

pub enum Statement {
    Ddl(Ddl),
    Call(Call),
    DataFusion(DataFusionStatement),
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
    ShowCreateTable(TableReference),
    DropTable { name: TableReference, if_exists: bool },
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
    SetDefault(ColumnPath, Box<ast::Expr>),
}

pub struct CreateTable {
    pub name: TableReference,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    pub primary_key: Vec<String>,
    pub partition_keys: Vec<String>,
    pub options: Options,
    pub comment: Option<String>,
    pub query: Option<Box<ast::Query>>,
}

pub struct ColumnDefinition {
    pub field: DataField,
    pub default: Option<ast::Expr>,
    pub is_primary_key: bool,
}

/// `[IF [NOT] EXISTS] [name] ON table [USING btree] (column)`.
pub struct IndexStatement {
    pub table: TableReference,
    pub column: String,
    /// Whether it is no error that there is nothing to do.
    pub is_conditional: bool,
}
