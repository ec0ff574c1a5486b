"""TPC-H's and TPC-DS's queries on key tables after upserts, against DuckDB."""
