"""Types, values, tables and statements, apart from any engine."""
