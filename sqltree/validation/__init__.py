"""Holdouts, cross-validation and the comparison of learners."""
