"""Reading what users name: tables, queries, files and data frames."""
