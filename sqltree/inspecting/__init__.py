"""The training log as a script, and the explanation of a split."""
