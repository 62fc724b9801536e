"""CREATE MODEL, and models that live in the database."""
