"""Gradient boosting: small trees in turn, each fitted to the errors of those before it."""
