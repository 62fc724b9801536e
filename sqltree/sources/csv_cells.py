"""What the cells of a CSV's text columns look like, so that no number or date passes for text."""

from collections.abc import Sequence
from enum import StrEnum

from sqltree.inputs import File
from sqltree.model.columns import Column, Kind
from sqltree.sources import readers
from sqltree.sources.readers import YEAR_FIRST
from sqltree.sqlkit.build import Expr, case, column, ref, sql, text, with_steps


class Shape(StrEnum):
    BOOLEAN = "boolean"
    WHOLE = "whole"
    NUMBER = "number"
    CODE = "code"  # 007, +44
    DATE = "date"
    TIMESTAMP = "timestamp"
    ZONED = "zoned"  # a timestamp with its offset from UTC
    MARKED = "marked"  # 1,5 or 1 234: a number, given the right decimal and thousands
    SPELLED = "spelled"  # 01/02/2024: a date, given the right date_format
    AMOUNT = "amount"  # $12, 45%, 3 kg
    TEXT = "text"


_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_DAYS = (
    r"\d\d?/\d\d?/\d\d(\d\d)?",
    r"\d\d?[-.]\d\d?[-.](19|20)\d\d",
    r"(19|20)\d\d\.\d\d\.\d\d",
    rf"\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
_NUMBERS = {
    Shape.WHOLE: r"-?(0|[1-9]\d{0,17})",
    Shape.CODE: r"(-?0|\+)\d+(\.\d+)?|-?\d+",
    Shape.NUMBER: r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)",
}
_OTHERS = {
    Shape.BOOLEAN: r"(?i)true|false",
    Shape.DATE: YEAR_FIRST,
    Shape.TIMESTAMP: YEAR_FIRST + _CLOCK,
    Shape.ZONED: YEAR_FIRST + _CLOCK + r"(Z|[-+]\d\d(:?\d\d)?| UTC)",
    Shape.SPELLED: f"({'|'.join(_DAYS)})({_CLOCK}( ?[AaPp][Mm])?)?",
    Shape.MARKED: r"-?([1-9]\d{0,2}([.,'\p{Zs}]\d{3})+([.,]\d+)?|\d+[.,]\d+)",
    Shape.AMOUNT: r"-?\p{Sc} ?-?\d[\d.,]*|-?\d[\d.,]*(\p{Zs}?[%\p{Sc}]|\p{Zs}[\pL°]{1,4})",
}


def shapes(file: File, rows: Expr, columns: Sequence[Column]) -> Expr:
    """For each column's position from 1, and each shape in it: the cells, and one of them."""
    cells = sql(
        "SELECT UNNEST(RANGE(1, $end)) AS position, UNNEST([$cells]) AS cell FROM $rows",
        end=len(columns) + 1,
        cells=[_in_doubt(each) for each in columns],
        rows=rows,
    )
    cell = ref("cell")
    others = {shape: (_is(cell, pattern), text(shape)) for shape, pattern in _OTHERS.items()}
    # Timestamps seldom repeat, so they are tried first.
    arms = [] if file.date_format else [others.pop(Shape.TIMESTAMP)]
    arms += [(_is(readers.digits(file, cell), p), text(s)) for s, p in _NUMBERS.items()]
    if file.date_format:
        moment = readers.formatted(file, cell)
        arms += [
            (sql("$x LIKE '% 00:00:00'", x=moment), text(Shape.DATE)),
            (sql("$x IS NOT NULL", x=moment), text(Shape.TIMESTAMP)),
        ]
    arms += others.values()
    return with_steps(
        sql(
            "SELECT position, $shape AS shape, SUM(n), MIN(cell) FROM spellings "
            "WHERE cell IS NOT NULL GROUP BY ALL ORDER BY ALL",
            shape=case(arms, text(Shape.TEXT)),
        ),
        cells=cells,
        counted=sql("SELECT position, cell, COUNT(*) AS n FROM cells GROUP BY ALL"),
        spellings=sql(
            "SELECT position, $cell AS cell, n FROM counted", cell=readers.filled("cell")
        ),
    )


def _in_doubt(of: Column) -> Expr:
    """Among whole numbers, only such as 0x1F: DuckDB takes that for 31."""
    cell = column(of.name)
    doubtful = "CASE WHEN CONTAINS($x, '0') AND TRIM($x) LIKE '0_%' THEN $x END"
    return cell if of.kind is Kind.TEXT else sql(doubtful, x=cell)


def _is(cell: Expr, pattern: str) -> Expr:
    return sql("REGEXP_FULL_MATCH($cell, $pattern)", cell=cell, pattern=text(pattern))
