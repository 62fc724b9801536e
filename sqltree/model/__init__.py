"""Frozen data: columns, splits, trees, splines and the file format."""
