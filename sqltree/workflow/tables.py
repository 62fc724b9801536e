"""The plain tables that describe stored models, and a model's rows in each."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

import msgspec

from sqltree.export.nodes import node_records
from sqltree.model import file
from sqltree.model.fitted import Fitted
from sqltree.model.tree import majority

if TYPE_CHECKING:
    from sqltree.analysis.evaluation import Evaluation

Record = dict[str, Any]

MODELS, NODES, QUERIES = "sqltree_models", "sqltree_nodes", "sqltree_queries"
METRICS = "sqltree_metrics"  # the one table that keeps the rows of earlier trainings
COLUMNS: Mapping[str, Mapping[str, str]] = {
    MODELS: {
        "model": "VARCHAR",
        "algorithm": "VARCHAR",
        "target": "VARCHAR",
        "features": "VARCHAR[]",
        "options": "JSON",
        "rows": "BIGINT",
        "trained_at": "TIMESTAMPTZ",
        "statement": "VARCHAR",
        "file": "VARCHAR",
    },
    NODES: {
        "model": "VARCHAR",
        "node": "INTEGER",
        "parent": "INTEGER",
        "depth": "INTEGER",
        "is_leaf": "BOOLEAN",
        "branch": "VARCHAR",
        "split_on": "VARCHAR",
        "predicate": "VARCHAR",
        "rows": "DOUBLE",
        "weight": "DOUBLE",
        "prediction": "VARCHAR",
        "probabilities": "MAP(VARCHAR, DOUBLE)",
        "gain": "DOUBLE",
        "reason": "VARCHAR",
    },
    QUERIES: {
        "model": "VARCHAR",
        "step": "INTEGER",
        "purpose": "VARCHAR",
        "seconds": "DOUBLE",
        "rows": "BIGINT",
        "sql": "VARCHAR",
    },
    METRICS: {
        "model": "VARCHAR",
        "trained_at": "TIMESTAMPTZ",
        "algorithm": "VARCHAR",
        "metric": "VARCHAR",
        "value": "DOUBLE",
        "baseline": "DOUBLE",
        "statement": "VARCHAR",
    },
}


def records(
    fitted: Fitted, holdout: Evaluation | None, statement: str, trained_at: datetime
) -> dict[str, list[Record]]:
    """One training's rows, by table, less the model's name."""
    training = {"algorithm": fitted.algorithm, "trained_at": trained_at, "statement": statement}
    return {
        MODELS: [training | _about(fitted)],
        NODES: _nodes(fitted),
        QUERIES: [
            {"step": step, **msgspec.structs.asdict(query)}
            for step, query in enumerate(fitted.queries, 1)
        ],
        METRICS: [] if holdout is None else [training | each for each in _metrics(holdout)],
    }


def _about(fitted: Fitted) -> Record:
    return {
        "target": fitted.target.name,
        "features": [column.name for column in fitted.features],
        "options": fitted.options,
        "rows": fitted.summary.rows_used,
        "file": file.to_json(fitted).decode(),
    }


def _nodes(fitted: Fitted) -> list[Record]:
    if not fitted.single_tree:
        return []
    nodes = node_records(fitted)
    if fitted.is_classifier:
        for record, node in zip(nodes, fitted.single_tree.nodes, strict=True):
            record["prediction"] = fitted.classes[majority(node.value)]
            record["probabilities"] = dict(zip(fitted.classes, node.value, strict=True))
    return nodes


def _metrics(holdout: Evaluation) -> list[Record]:
    return [
        {"metric": metric, "value": value, "baseline": holdout.baseline.get(metric)}
        for metric, value in dict(holdout).items()
    ]
