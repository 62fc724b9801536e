"""Random forests, on the shared grower."""
