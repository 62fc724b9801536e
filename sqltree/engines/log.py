"""The record of a job: its statements, comments on them, and how far it has come."""

from collections.abc import Callable, Iterable

from sqltree.model.fitted import Query

OnQuery = Callable[[Query], object]


class Log:
    def __init__(self, on_query: OnQuery | None = None, *, keeps_plans: bool = False) -> None:
        self.queries: list[Query] = []
        self.keeps_plans = keeps_plans
        self.progress = 0.0  # the share of the job that is done
        self.stage = "reading the source"  # in the user's words, such as "depth 3"
        self._on_query = on_query
        self._comments: list[str] = []

    def comment(self, lines: Iterable[str]) -> None:
        """Say something to the log's reader, ahead of the next statement."""
        self._comments += lines

    def record(
        self, sql: str, purpose: str, seconds: float, rows: int, plan: str, *, local: bool
    ) -> None:
        comment, self._comments = "\n".join(self._comments), []
        query = Query(sql, purpose, seconds, rows, self.progress, plan, local, self.stage, comment)
        self.queries.append(query)
        if self._on_query:
            self._on_query(query)
