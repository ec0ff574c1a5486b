"""Compares the answers of headwater with those of PostgreSQL and DuckDB."""
