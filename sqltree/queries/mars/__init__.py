"""The queries that only MARS needs."""
