"""Spark SQL, through a classic or Connect session."""
