"""The record of a job: its statements, comments on them, and how far it has come."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from sqltree.model.fitted import Query

OnQuery = Callable[[Query], object]


class Log:
    def __init__(self, on_query: OnQuery | None = None, *, keeps_plans: bool = False) -> None:
        self.queries: list[Query] = []
        self.keeps_plans = keeps_plans
        self.progress = 0.0  # the share of the job that is done
        self.stage = "reading the source"  # in the user's words, such as "depth 3"
        self._on_query = on_query

    def annotate(
        self, index: int, *, before: Iterable[str] = (), after: Iterable[str] = ()
    ) -> None:
        """Add lines for the log's reader, on either side of a statement that has run."""
        query = self.queries[index]
        self.queries[index] = replace(
            query, before=(*query.before, *before), after=(*query.after, *after)
        )

    def record(
        self,
        sql: str,
        purpose: str,
        seconds: float,
        rows: int,
        plan: str,
        scans: int,
        *,
        local: bool,
    ) -> None:
        query = Query(
            sql, purpose, seconds, rows, self.progress, plan, local, self.stage, scans=scans
        )
        self.queries.append(query)
        if self._on_query:
            self._on_query(query)
