"""The sqltree command."""
