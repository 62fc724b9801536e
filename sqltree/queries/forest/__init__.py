"""The queries that only forests need."""
