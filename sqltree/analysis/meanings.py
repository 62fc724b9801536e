"""What each metric and baseline means, in a plain line."""

from collections.abc import Sequence

from sqltree.export.words import amount, percent, show, show_value
from sqltree.model.fitted import Fitted

_ROWS = "rows that have a target"


def of_numbers(losses: Sequence[str]) -> dict[str, str]:
    return {
        "rmse": "typical error, with large ones counting more; lower is better",
        "mae": "mean size of the errors; lower is better",
        "r2": "share of the target's variance that the model explains; 1 is perfect",
        **dict.fromkeys(losses, "the loss that the model was trained on; lower is better"),
        "rows": _ROWS,
    }


def of_classes(wanted: str, *, averaged: bool) -> dict[str, str]:
    """`wanted` is the class of interest, as shown."""
    if averaged:
        by_class = {
            "precision": "share of a class's predictions that are right; mean of the classes",
            "recall": "share of a class's rows that are found; mean of the classes",
            "f1": "precision and recall in one figure; mean of the classes",
            "auc": "chance that a class's row outscores another row; mean of the classes",
        }
    else:
        by_class = {
            "precision": f"share of the rows predicted {wanted} that are {wanted}",
            "recall": f"share of the {wanted} rows that are predicted {wanted}",
            "f1": "precision and recall in one figure; 1 is perfect",
            "auc": f"chance that a {wanted} row scores above another row; 1 is perfect",
        }
    return {
        "accuracy": "share of the rows whose class is predicted right",
        **by_class,
        "log_loss": "error of the probabilities; lower is better",
        "lift": f"rate of {wanted} in the top tenth of the scores, over its rate in all rows",
        "rows": _ROWS,
    }


def class_baseline(fitted: Fitted, wanted: int) -> str:
    rate, label = fitted.training_rates()[wanted], show_value(fitted.classes[wanted], fitted.target)
    return f"The baseline gives every row the training rates ({percent(rate)} {label})."


def number_baseline(fitted: Fitted, constant: float) -> str:
    times = f" times {show(fitted.exposure.name)}" if fitted.exposure else ""
    return f"The baseline predicts {amount(constant)}{times} for every row."
