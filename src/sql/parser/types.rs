//! Column types, as Flink, Spark and DataFusion spell them.

use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::Token;
use headwater_base::{Error, Result};
use headwater_spec::{DataField, DataType, MAX_NESTING, TypeKind};

use super::tokens::Parser;

impl Parser<'_> {
    /// A type, with its `NOT NULL` if it has one.
    pub(super) fn data_type(&mut self) -> Result<DataType> {
        let data_type = self.nested_type(0)?;
        match self.pending_close {
            true => Err(Error::invalid("a type has one '>' too many")),
            false => Ok(data_type),
        }
    }

    fn nested_type(&mut self, mut depth: usize) -> Result<DataType> {
        let too_deep = || Error::invalid(format!("types nest at most {MAX_NESTING} deep"));
        if depth > MAX_NESTING {
            return Err(too_deep());
        }
        let name = self.inner.parser.parse_identifier()?.value.to_ascii_uppercase();
        let child = |parser: &mut Self| parser.nested_type(depth + 1).map(Box::new);
        let mut kind = match name.as_str() {
            "ARRAY" => TypeKind::Array(self.angled(child)?),
            "MULTISET" => TypeKind::Multiset(self.angled(child)?),
            "MAP" => self.angled(|parser| {
                let key = child(parser)?;
                parser.expect(&Token::Comma)?;
                Ok(TypeKind::Map(key, child(parser)?))
            })?,
            "ROW" | "STRUCT" => {
                let field = |parser: &mut Self| parser.row_field(depth + 1);
                TypeKind::Row(match self.inner.parser.peek_token_ref().token {
                    Token::LParen => self.parenthesized(field)?,
                    _ => self.angled(|parser| parser.list(field))?,
                })
            }
            _ => self.scalar_type(&name)?,
        };
        if self.pending_close {
            return Ok(kind.nullable());
        }
        while self.inner.parser.consume_tokens(&[Token::LBracket, Token::RBracket])
            || self.keywords(&[ARRAY])
        {
            depth += 1;
            kind = Some(TypeKind::Array(Box::new(kind.nullable())))
                .filter(|_| depth <= MAX_NESTING)
                .ok_or_else(too_deep)?;
        }
        Ok(DataType { kind, nullable: self.keywords(&[NULL]) || !self.keywords(&[NOT, NULL]) })
    }

    fn row_field(&mut self, depth: usize) -> Result<DataField> {
        let name = self.identifier()?;
        self.eat(&Token::Colon);
        let mut field = DataField::new(0, name, self.nested_type(depth)?);
        if !self.pending_close && self.keywords(&[COMMENT]) {
            field.description = Some(self.inner.parser.parse_literal_string()?);
        }
        Ok(field)
    }

    fn angled<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect(&Token::Lt)?;
        let parsed = inside(self)?;
        if !std::mem::take(&mut self.pending_close) {
            self.pending_close = self.eat(&Token::ShiftRight);
            if !self.pending_close {
                self.expect(&Token::Gt)?;
            }
        }
        Ok(parsed)
    }

    fn scalar_type(&mut self, name: &str) -> Result<TypeKind> {
        let is_varying = self.keywords(&[VARYING]);
        let _ = name == "DOUBLE" && self.keywords(&[PRECISION]);
        let arguments = match self.inner.parser.peek_token_ref().token {
            Token::LParen => {
                self.parenthesized(|parser| Ok(parser.inner.parser.parse_literal_uint()?))?
            }
            _ => Vec::new(),
        };
        let has_zone =
            self.keywords(&[WITH, LOCAL, TIME, ZONE]) || self.keywords(&[WITH, TIME, ZONE]);
        self.keywords(&[WITHOUT, TIME, ZONE]);
        if name == "NUMERIC" && arguments.is_empty() {
            // PostgreSQL's keeps any digits, where Paimon's DECIMAL would drop the cents.
            return TypeKind::scalar("DECIMAL", &[38, 18]);
        }
        if let ("FLOAT", [bits @ 1..=53]) = (name, &arguments[..]) {
            return Ok(if *bits > 24 { TypeKind::Double } else { TypeKind::Float });
        }
        let name = match (name, arguments.is_empty()) {
            ("TIMESTAMP", _) if has_zone => "TIMESTAMP_LTZ",
            _ if has_zone => {
                return Err(Error::unsupported(format!("the type {name} has no time zone")));
            }
            ("CHAR" | "CHARACTER", true) if is_varying => "STRING",
            ("CHAR" | "CHARACTER", false) if is_varying => "VARCHAR",
            // Without a length these would be of length 1, which nobody means.
            ("VARCHAR" | "TEXT", true) => "STRING",
            // Paimon has neither, and every engine reads text.
            ("JSON" | "JSONB" | "UUID", true) => "STRING",
            ("BINARY" | "VARBINARY" | "BYTEA", true) => "BYTES",
            ("CHARACTER", _) => "CHAR",
            ("BOOL", _) => "BOOLEAN",
            ("INT2", _) => "SMALLINT",
            ("INT4", _) => "INT",
            ("INT8" | "LONG", _) => "BIGINT",
            ("REAL" | "FLOAT4", _) => "FLOAT",
            ("FLOAT8", _) => "DOUBLE",
            ("DATETIME" | "TIMESTAMP_NTZ", _) => "TIMESTAMP",
            ("TIMESTAMPTZ", _) => "TIMESTAMP_LTZ",
            _ => name,
        };
        TypeKind::scalar(name, &arguments)
    }
}
