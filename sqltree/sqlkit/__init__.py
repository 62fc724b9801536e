"""The SQL toolkit: building expressions, values, predicates and dialects."""
