"""Questions about a fitted model that are answered on data."""
