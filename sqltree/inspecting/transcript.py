"""Training statements as a script that replays in a plain client."""

from collections.abc import Sequence

from sqltree.model.fitted import Query

_HEADER = """\
-- The statements that trained a sqltree model, in order. Run them as they stand, on the same data:
-- they make temporary tables only."""


def _comment(text: str) -> str:
    # splitlines knows every character that could end a comment.
    return "\n".join(f"-- {line}".rstrip() for line in text.splitlines())


def transcript(queries: Sequence[Query], *, timed: bool = True) -> str:
    blocks = [_HEADER]
    first_seen: dict[str, int] = {}
    for number, query in enumerate(queries, 1):
        if query.before:
            blocks.append(_comment("\n".join(query.before)))
        facts = [f"{query.seconds:.3f} s"] * timed
        if query.rows is not None:
            facts.append(f"{query.rows:,} row{'' if query.rows == 1 else 's'}")
        head = f"{number}. {query.purpose} ({', '.join(facts)})\n"
        if (first := first_seen.setdefault(query.sql, number)) != number:
            head += f"A repeat of statement {first}, word for word.\n"
        head += query.plan
        if query.local:  # the server could not run it, and later statements hold its outcome
            blocks.append(_comment(f"{head}In DuckDB, on the counts:\n{query.sql};"))
        else:
            blocks.append(f"{_comment(head)}\n{query.sql};")
        if query.after:
            blocks.append(_comment("\n".join(query.after)))
    return "\n\n".join(blocks) + "\n"
