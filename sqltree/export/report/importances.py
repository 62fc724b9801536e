"""The report's section on how much each column matters."""

from sqltree.export.pictures.colours import FAINT
from sqltree.export.pictures.markup import element
from sqltree.export.report import parts
from sqltree.export.words import counted, percent, show
from sqltree.model.fitted import Fitted

MOST_IMPORTANCES = 25


def importances_section(fitted: Fitted) -> parts.Section:
    heading = "Which columns matter"
    used = [(name, share) for name, share in fitted.importances().items() if share > 0]
    if not used:
        nothing = parts.remark("No column improves the fit.")
        return parts.section(heading, nothing, name="importances")
    rows = [
        [
            parts.cell(show(name)),
            parts.cell(percent(share), "number"),
            element("td", parts.bar(share / used[0][1], FAINT)),
        ]
        for name, share in used[:MOST_IMPORTANCES]
    ]
    others = len(used) - len(rows)
    return parts.section(
        heading,
        parts.remark("Each column's share of what the model gained on the training rows."),
        parts.table(["column", "share", ""], rows, {1}),
        parts.remark(f"… and {counted(others, 'more column')}" if others else ""),
        name="importances",
    )
