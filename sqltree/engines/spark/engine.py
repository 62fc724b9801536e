"""Running a job on a Spark session."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from pyspark.errors import PySparkException
from sqlglot import exp

from sqltree.engines.base import Row
from sqltree.engines.log import Log
from sqltree.engines.remote import Remote
from sqltree.engines.spark import replacing
from sqltree.errors import SqltreeError
from sqltree.inputs import as_file
from sqltree.model.columns import Column
from sqltree.sqlkit import relations
from sqltree.sqlkit.build import Expr, name, sql
from sqltree.sqlkit.dialects.rewriting import call
from sqltree.sqlkit.relations import NO_HINTS, Hints, Source
from sqltree.sqlkit.types import describe_spark, refuse_repeats

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame, SparkSession

_ERRORS: tuple[type[Exception], ...] = (PySparkException, ConnectionError)
with suppress(ImportError):  # pyspark-client, which only has Connect, comes without it
    from py4j.protocol import Py4JError

    _ERRORS += (Py4JError,)

_CACHE = "CACHE TABLE {} AS\n"
_EXCLUDED_RULES = "spark.sql.optimizer.excludedRules"
_COLLAPSE = "org.apache.spark.sql.catalyst.optimizer.CollapseProject"
ROWS_PER_REDUCER = 4_000_000  # shuffles carry counts, which are far fewer than rows
COMPILE_FROM_ROWS = 20_000
ONE_TASK_ROWS = 200_000


class Spark(Remote):
    """A working table is a temporary view of a local checkpoint, so no plan outlives a level."""

    dialect = "spark"
    moves_by = "look-up"
    pack_bits = 11

    def __init__(self, session: SparkSession, log: Log) -> None:
        super().__init__(log)
        if not hasattr(type(session), "catalog"):
            raise SqltreeError(f"con must be a SparkSession, not {type(session).__name__}.")
        self.session = session
        self._checkpoints: dict[str, DataFrame] = {}
        self._tag = f"sqltree-{uuid4()}"  # marks our Spark jobs, for Ctrl-C to cancel
        # A classic session's own tags die with the Java thread that Ctrl-C ends.
        context: Any = vars(session).get("_sc")
        if context and not context._jsc:
            raise SqltreeError("The Spark session has been stopped.")
        tagging: Sequence[Callable[[str], object]] = (
            (context.addJobTag, context.removeJobTag, context.cancelJobsWithTag)
            if context
            else (session.addTag, session.removeTag, session.interruptTag)
        )
        self._add_tag, self._remove_tag, self._cancel = tagging
        self._users_settings: dict[str, str | None] = {}

    def begin(self) -> None:
        self.take_turn(self.session)  # settings belong to the whole session
        self.cleanup.callback(self._restore_settings)
        with plain_errors():
            self._add_tag(self._tag)
        self.cleanup.callback(self._quietly, self._remove_tag, self._tag)

    def names_like_ours(self) -> list[str]:
        return [name for _, name, _ in self.execute("SHOW TABLES LIKE '_sqltree*'")]

    def open(self, source: object, hints: Hints = NO_HINTS) -> Source:
        with plain_errors():
            if isinstance(source, str) and not as_file(source):
                label, relation = source, relations.relation(source, self.dialect)
            elif hasattr(type(source), "sparkSession"):
                frame: Any = source
                if frame.sparkSession is not self.session:
                    raise SqltreeError("The DataFrame belongs to another Spark session than con.")
                label, relation = "", self.table(f"frame_{id(source):x}")
                # Dropping a view of the frame itself would drop the user's cache of it.
                frame.where("TRUE").createOrReplaceTempView(relation.name)
                self.cleanup.callback(self.execute_quietly, self.remove(relation.name))
            else:
                raise SqltreeError(
                    "On Spark, the source must be a table, a view, a SELECT or a Spark DataFrame. "
                    "Read a file with spark.read first."
                )
            schema = self.session.sql(self.translate(sql("SELECT * FROM $r", r=relation))).schema
        refuse_repeats(schema.names)
        columns = tuple(describe_spark(f.name, f.dataType.simpleString()) for f in schema.fields)
        # No two Spark statements are sure to see the same rows, so training always copies them.
        return Source(relation, columns, False, label)

    def stabilise(self, source: Source, columns: Sequence[Column], role: str = "source") -> Source:
        if source.stable:
            return source
        self._restore_settings()  # the user's own query runs as the user set it up
        stable = super().stabilise(source, columns, role)
        self.expect_rows(self.log.queries[-1].rows or 0)
        return stable

    def execute(self, statement: str) -> list[Row]:
        words = statement.split(maxsplit=5)
        with self._cancelling():
            if words[:2] == ["CACHE", "TABLE"]:
                select = statement.removeprefix(_CACHE.format(words[2]))
                return [(self._checkpoint(words[2], select),)]
            rows = [tuple(row) for row in self.session.sql(statement).collect()]
            if words[:2] == ["DROP", "VIEW"]:
                _release(self._checkpoints.pop(words[-1], None))
            return rows

    def frame(self, query: Expr) -> pd.DataFrame:
        with self._cancelling():
            table = self.session.sql(self.translate(query)).toArrow()
        rows: pd.DataFrame = table.to_pandas(integer_object_nulls=True, date_as_object=False)
        return rows

    def numbers(self, statement: str, labels: Sequence[str]) -> tuple[object, int]:
        with self._cancelling():
            table = self.session.sql(statement).toArrow()
        return table, len(table)

    def write(self, table: str, select: str, purpose: str, *, exists: bool) -> None:
        # SQL has no word for a checkpoint, so the log shows the statement nearest in effect.
        self.run(_CACHE.format(table) + select, purpose, counts_rows=True)

    def remove(self, table: str) -> str:
        return f"DROP VIEW IF EXISTS {table}"

    def exists(self, table: str) -> bool:
        with plain_errors():
            return bool(self.session.catalog.tableExists(table))

    def is_temporary(self, table: str) -> bool:
        quoted = self.translate(name(table))
        with plain_errors():
            return self.exists(quoted) and self.session.catalog.getTable(quoted).isTemporary

    def create_or_replace(self, target: exp.Table, query: Expr, *, view: bool) -> None:
        replacing.create_or_replace(self, target, query, view=view)

    def snapshot(self) -> AbstractContextManager[None]:
        return nullcontext()

    def expect_packed_rows(self) -> None:
        # Counting into columns of numbers is three times as fast as into rows.
        self._tune({"spark.sql.codegen.aggregate.map.vectorized.enable": True})
        with suppress(SqltreeError), plain_errors():
            # This rule would copy each step of routing into every look-up of the next.
            excluded = filter(None, [self.session.conf.get(_EXCLUDED_RULES, None), _COLLAPSE])
            self._tune({_EXCLUDED_RULES: ",".join(excluded)})

    def long_constants(self, columns: Mapping[str, Sequence[int | float | str]]) -> Expr:
        kinds = ["DOUBLE" if isinstance(value, float) else "INT" for value, *_ in columns.values()]
        fields = ", ".join(f"{label}: ARRAY<{k}>" for label, k in zip(columns, kinds, strict=True))
        lists = ", ".join(f'"{k}": [{", ".join(map(str, v))}]' for k, v in columns.items())
        parsed = call("FROM_JSON", f"{{{lists}}}", f"STRUCT<{fields}>")
        zipped = call("ARRAYS_ZIP", *(sql(f"lists.{label}") for label in columns))
        return sql(
            "SELECT $rows FROM (SELECT $parsed AS lists) AS parsed",
            rows=call("INLINE", zipped),
            parsed=parsed,
        )

    def _checkpoint(self, table: str, select: str) -> int:
        rows = self.session.sql(select).localCheckpoint(eager=False)
        replaced, self._checkpoints[table] = self._checkpoints.get(table), rows
        try:
            # Counted through the view: Connect would keep the plan of rows.count(), and its data.
            rows.createOrReplaceTempView(table)
            n_rows: int = self.session.sql(f"SELECT COUNT(*) FROM {table}").collect()[0][0]
        finally:
            _release(replaced)
        if n_rows < ONE_TASK_ROWS:  # grouping and sorting one partition need no shuffle
            rows.coalesce(1).createOrReplaceTempView(table)
        return n_rows

    @staticmethod
    def _quietly(tidy: Callable[[str], object], what: str) -> None:
        """If the session is lost, the first error is the one to report."""
        with suppress(SqltreeError), plain_errors():
            tidy(what)

    def expect_rows(self, n_rows: int) -> None:
        settings: dict[str, object] = {
            "spark.sql.shuffle.partitions": 1 + n_rows // ROWS_PER_REDUCER,
            # Planning anew after every stage costs more than it can save on so few partitions.
            "spark.sql.adaptive.enabled": False,
            "spark.sql.autoBroadcastJoinThreshold": "10MB",
            "spark.sql.constraintPropagation.enabled": False,
            # Stages that are alike then share their compiled code.
            "spark.sql.codegen.useIdInClassName": False,
            # Searching long CASEs for repeats, and formatting plans, cost more than they give.
            "spark.sql.subexpressionElimination.enabled": False,
            "spark.sql.ui.explainMode": "simple",
            # A deep level has more cells than the fast map of a GROUP BY holds by default.
            "spark.sql.codegen.aggregate.fastHashMap.capacityBit": 18,
            # Java never compiles a longer method to machine code.
            "spark.sql.codegen.hugeMethodLimit": 8000,
        }
        if n_rows < COMPILE_FROM_ROWS:
            settings["spark.sql.codegen.wholeStage"] = False
            settings["spark.sql.codegen.factoryMode"] = "NO_CODEGEN"
        self._tune(settings)

    def _tune(self, settings: Mapping[str, object]) -> None:
        """Change settings that only affect speed. A managed service may refuse any of them."""
        for key, value in settings.items():
            with suppress(SqltreeError), plain_errors():
                self._users_settings.setdefault(key, self.session.conf.get(key, None))
                self.session.conf.set(key, str(value))

    def _restore_settings(self) -> None:
        while self._users_settings:
            key, value = self._users_settings.popitem()
            with suppress(SqltreeError), plain_errors():  # it was refused, or the session stopped
                if value is None:
                    self.session.conf.unset(key)
                else:
                    self.session.conf.set(key, value)

    @contextmanager
    def _cancelling(self) -> Iterator[None]:
        try:
            with plain_errors():
                yield
        except KeyboardInterrupt:
            self._quietly(self._cancel, self._tag)
            raise


def _release(checkpoint: Any) -> None:
    """Connect frees a checkpoint when its DataFrame goes. Classic Spark would wait for Java."""
    if checkpoint is not None and "_jdf" in vars(checkpoint):
        checkpoint._jdf.logicalPlan().rdd().unpersist(False)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except _ERRORS as error:
        said = str(error).partition("\n\tat ")[0].partition(" SQLSTATE: ")[0].strip()
        raise SqltreeError(f"Spark: {said}") from error
