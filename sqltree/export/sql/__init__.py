"""A model as the SQL that scores rows."""
