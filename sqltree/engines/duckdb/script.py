"""Users' own scripts, read and run by DuckDB itself."""

from dataclasses import dataclass
from itertools import pairwise

import duckdb

from sqltree.engines.duckdb.engine import plain_errors


@dataclass(frozen=True)
class Token:
    text: str  # as written, with any quotes
    kind: str  # keyword, identifier, operator, string_const or numeric_const
    start: int  # in characters

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokenize(script: str) -> list[Token]:
    """All but the comments. A quote or comment that never ends runs to the end of the script."""
    content = script.encode()
    # DuckDB gives only where each token starts, in bytes.
    starts = [*duckdb.tokenize(script), (len(content), duckdb.token_type.comment)]
    tokens, at = [], len(content[: starts[0][0]].decode())
    for (start, kind), (end, _) in pairwise(starts):
        piece = content[start:end].decode()
        if piece.strip() and (kind.name != "comment" or _never_ends(piece)):
            tokens.append(Token(piece.strip(), kind.name, at + len(piece) - len(piece.lstrip())))
        at += len(piece)
    return tokens


def _never_ends(comment: str) -> bool:
    return comment.startswith("/*") and duckdb.tokenize(f"{comment};")[-1][1].name == "comment"


def run_as_written(
    con: duckdb.DuckDBPyConnection, statement: str, *, returning: bool
) -> duckdb.DuckDBPyRelation | None:
    """Run a statement, and give its rows if it has any. A SELECT runs only when they are read."""
    with plain_errors():
        result = con.sql(statement)
        if result is None or result.type == "QUERY_RELATION" or returning:
            return result
        # DuckDB reports on every other statement in a column of one of these names.
        return None if result.columns in (["Count"], ["Success"]) else result
