"""Growing a level at a time: histograms, splits, and the partition of the rows."""
