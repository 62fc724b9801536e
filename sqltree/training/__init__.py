"""From a source to a fitted model: profile, encode, grow, prune."""
