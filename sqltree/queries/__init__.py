"""Pure functions from plain values to sqlglot expressions, in DuckDB's dialect."""
