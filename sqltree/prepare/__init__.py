"""From a source to working rows: its profile, its keys, bins and codes."""
