"""Growing one tree: its criteria, its growth level by level, and its pruning."""
