"""Multivariate adaptive regression splines (Friedman, 1991), from sums that the engine computes."""
