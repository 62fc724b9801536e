"""DuckDB, the default engine, and the files and frames that it reads."""
