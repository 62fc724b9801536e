"""The report's last section: what the fit read, and what it chose."""

from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import parts
from sqltree.export.text import summary
from sqltree.model.fitted import Fitted


def training_section(fitted: Fitted, places: str) -> parts.Section:
    facts = summary.data_facts(fitted)
    facts += [("Left out", each) for each in summary.columns_left_out(fitted, 20)]
    if fitted.summary.choices:
        facts.append(("Choices", " ".join(fitted.summary.choices)))
    facts.append(("Options", ", ".join(summary.options_used(fitted))))
    listed = "".join(element("dt", name) + element("dd", escape(fact)) for name, fact in facts)
    columns, others = summary.column_rows(fitted, places)
    numbers = {3, 4}
    rows = [parts.cells(row, numbers) for row in columns]
    used = parts.table(summary.COLUMN_HEADINGS, rows, numbers)
    return parts.section(
        "How it was trained",
        element("dl", listed),
        used if rows else "",
        parts.remark(others),
        name="summary",
    )
