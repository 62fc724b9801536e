"""sqltree fit"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sqltree.cli import common, training
from sqltree.cli.evaluate import Costs, cost_options, evaluation_text
from sqltree.cli.outputs import MODEL_START, check_output
from sqltree.cli.terminal import print_model, print_table, progress, say_wrapped, tell, tell_summary
from sqltree.errors import require
from sqltree.learners import LEARNERS, Learner

if TYPE_CHECKING:
    import pandas as pd

    from sqltree.engines.log import OnQuery
    from sqltree.model.fitted import Query

_EXAMPLES = """\b
Examples:
  sqltree fit {name} customers.csv --target churned -o churn.json
  sqltree fit {name} customers --db shop.duckdb --target churned --holdout 0.2
  sqltree fit {name} "SELECT * FROM 'sales/*.parquet' WHERE year = 2025" --target returned"""


class _Algorithms(common.Commands):
    noun = "algorithm"


@click.group(
    cls=_Algorithms,
    subcommand_metavar="ALGORITHM SOURCE --target COLUMN [OPTIONS]",
    options_metavar="",
    epilog=_EXAMPLES.format(name="cart") + "\n\nFor its options, see sqltree fit ALGORITHM --help.",
)
def fit() -> None:
    """Train a model on a table, a SELECT or files."""


def _add_command(learner: type[Learner]) -> None:
    about = (inspect.getdoc(learner) or "").partition("\n\n")[0]

    @fit.command(
        learner.algorithm,
        cls=common.Command,
        short_help=about,
        help=f"{about}\n\nSOURCE is a table or view in --db, a SELECT, or a path or glob of CSV, "
        "Parquet, JSON or Excel files.",
        epilog=_EXAMPLES.format(name=learner.algorithm),
    )
    @click.argument("source")
    @click.option("-o", "--output", metavar="FILE", help="Save the model, as JSON.")
    @click.option("--log-sql", metavar="FILE", help="Write the training SQL, even after a failure.")
    @click.option("--plans", is_flag=True, help="Record each statement's query plan.")
    @common.replace_option
    @training.column_options
    @training.learner_options(learner)
    @training.holdout_options
    @common.positive_option
    @cost_options
    @common.file_options
    @common.database_options
    def command(
        source: str, reading: dict[str, Any], options: dict[str, Any], **others: Any
    ) -> None:
        _fit(training.make_learner(learner, options), common.source_of(source, reading), **others)


def _fit(
    learner: Learner,
    source: object,
    output: str | None,
    log_sql: str | None,
    plans: bool,
    replace: bool,
    columns: dict[str, Any],
    testing: dict[str, Any],
    positive: str | None,
    costs: Costs,
    database: common.Database,
) -> None:
    from sqltree.inspecting.transcript import transcript

    require(not plans or bool(output or log_sql), "--plans needs --log-sql or -o to keep them in.")
    require(positive is None or bool(testing), "--positive goes with --holdout or --folds.")
    require(not costs or (bool(testing) and "folds" not in testing), "--miss-cost needs --holdout.")
    require(
        not (output or "").lower().endswith((".html", ".svg", ".dot", ".png", ".sql")),
        "-o saves the model, as JSON. Then sqltree show draws it, and sqltree sql gives SQL.",
    )
    if output and log_sql:
        require(
            Path(output).resolve() != Path(log_sql).resolve(),
            "-o and --log-sql name the same file.",
        )
    for path, start in (output, MODEL_START), (log_sql, transcript([]).encode()[:40]):
        check_output(path, replace=replace, db=database.db, source=source, earlier=start)
    holdout = training.holdout_of(testing) if testing else None

    evaluation = folds = None
    with database.open() as con, _watched(log_sql) as (on_query, logged):
        job = {**columns, "con": con, "on_query": on_query, "plans": plans}
        if holdout and "folds" not in testing:
            from sqltree.validation.comparison import fit_with_holdout

            model, evaluation = fit_with_holdout(
                learner, source, holdout=holdout, positive=positive, **job
            )
        else:
            if holdout:
                from sqltree.validation.comparison import cross_validate

                folds = cross_validate(
                    learner, source, folds=testing["folds"], key=holdout.key, seed=holdout.seed,
                    positive=positive, **job,
                )  # fmt: skip
            model = learner.fit(source, **job)
        logged[:] = model.queries  # which say, too, what was decided
        if output:
            model.save(output)

    print_model(model)
    if evaluation is not None:
        say_wrapped(f"\nOn the held-out rows:\n{evaluation_text(evaluation, costs, False)}")
    if folds is not None:
        _print_folds(folds)
    tell_summary(model)
    tell(f"Saved the model as {output}." if output else "To keep the model, add -o FILE.json.")


@contextmanager
def _watched(log_sql: str | None) -> Iterator[tuple[OnQuery, list[Query]]]:
    """Shows progress, and writes the statements that ran, however the fit ends."""
    from sqltree.inspecting.transcript import transcript
    from sqltree.model.file import write_atomically

    queries: list[Query] = []
    with progress("reading the source") as advance:

        def on_query(query: Query) -> None:
            queries.append(query)
            advance(query)

        try:
            yield on_query, queries
        finally:
            if log_sql and queries:
                write_atomically(log_sql, transcript(queries).encode())


def _print_folds(folds: pd.DataFrame) -> None:
    positive = folds.attrs["positive"]
    of_class = "" if positive is None else f" (class of interest: {positive})"
    say_wrapped(f"\nCross-validation{of_class}:")
    table = folds.rename(index=str)
    table.loc["mean"] = folds.mean()
    print_table(table.reset_index())


for _learner in LEARNERS.values():
    _add_command(_learner)
