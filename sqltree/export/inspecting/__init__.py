"""The training log, and the explanation of a split."""
