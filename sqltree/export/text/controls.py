"""Text and SQL without the control characters that a terminal would obey."""

import re

# All but tabs and line breaks, and the marks that reverse the direction of writing.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable_lines(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def printable_sql(select: str) -> str:
    """A DuckDB query that gives the same result.

    A quoted name has no escapes, so the whole query becomes a string, which query() runs.
    """
    if not _CONTROL.search(select):
        return select
    quoted = select.replace("'", "''")
    pieces = _CONTROL.sub(lambda match: f"' || CHR({ord(match[0])}) || '", quoted)
    return f"SELECT * FROM query('{pieces}\n')"
