"""A fitted model as SQL, text or pictures. Nothing here needs a connection."""
