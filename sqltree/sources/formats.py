"""The ways in which text can spell a number, a date or a boolean, and the SQL that reads each."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from sqltree.inputs import BLANKS, File
from sqltree.model.columns import Column, Kind
from sqltree.sqlkit.build import Expr, data_type, own, sql, text
from sqltree.sqlkit.types import describe

ZONED = "TIMESTAMP WITH TIME ZONE"
# Conventions that can give one text two meanings.
RIVALS = {"point": "comma", "comma": "point", "day": "month", "month": "day"}

_WHOLE = r"-?(0|[1-9]\d{0,37})"  # 007 and +44 are codes
_EXPONENT = r"([eE][-+]?\d+)?"
_NOT_FINITE = r"(?i:[-+]?(nan|inf|infinity))"
_YEAR_FIRST = r"(\d{4}[-/]\d\d?[-/]\d\d?|-?infinity)"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_OFFSET = r"(Z| ?[-+]\d\d(:?\d\d)?| UTC)"
_CLOCK = rf"(,? {_TIME}(\p{{Zs}}[AaPp][Mm])?)?"
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M %p", " %I:%M:%S %p")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_YEAR_LAST = r"(\d\d?/\d\d?/\d{4}|\d\d?[-.]\d\d?[-.](19|20)\d\d)"
_NAMED_MONTH = rf"(\d\d?[- ]{_MONTH},?[- ]|{_MONTH} \d\d?,? )"


@dataclass(frozen=True)
class Format:
    type: str
    pattern: str
    convention: str = ""  # one of the RIVALS
    prepare: str = "$x"  # SQL that turns the text into what a cast can read
    on_request: bool = False  # too loose to choose, unless the column is known to be of its kind
    exact: bool = False  # it reads only texts that the value would be written as again
    date_format: str = ""

    @cached_property
    def kind(self) -> Kind:
        return describe("", self.type).kind

    def value(self, cell: Expr) -> Expr:
        """The cell's value, or NULL if the cell is not in this format."""
        prepared = cell
        if self.prepare != "$x":
            prepared = sql(self.prepare, x=cell, format=text(self.date_format))
        value = exp.TryCast(this=own(prepared).copy(), to=data_type(self.type))
        if self.exact:
            return sql("CASE WHEN CAST($value AS TEXT) = $x THEN $value END", value=value, x=cell)
        return sql("CASE WHEN $fit THEN $value END", fit=matches(cell, self.pattern), value=value)


def matches(cell: Expr, pattern: str) -> Expr:
    return sql("REGEXP_FULL_MATCH($x, $pattern)", x=cell, pattern=text(rf"\s*({pattern})\s*"))


def is_blank(cell: Expr, file: File) -> Expr:
    return matches(cell, "|".join(re.escape(word.strip()) for word in (*BLANKS, *file.missing)))


def parsed(cell: Expr, label: str, how: Format, file: File) -> Expr:
    """A cell's value. One that does not fit is an error, so nothing is rounded or dropped."""
    value = sql(
        "COALESCE($value, CASE WHEN NOT $blank THEN ERROR($why || $x) END)",
        value=how.value(cell),
        blank=is_blank(cell, file),
        why=text(f"Cannot read {label} as {how.type}: "),
        x=cell,
    )
    if not file.missing or how.exact:
        return value
    return sql("CASE WHEN NOT $blank THEN $value END", blank=is_blank(cell, file), value=value)


# For each type, a quick test that a cast reads the cell as the full pattern would.
_PLAIN = {
    "BOOLEAN": "$x IN ('true', 'false', 'True', 'False')",
    "BIGINT": "CAST(TRY_CAST($x AS BIGINT) AS TEXT) = $x",
    "DOUBLE": """(ASCII($x) BETWEEN ASCII('1') AND ASCII('9') OR STARTS_WITH($x, '0.')
        OR STARTS_WITH($x, '-0.') OR STARTS_WITH($x, '-') AND NOT STARTS_WITH($x, '-0'))
        AND NOT CONTAINS($x, '_') AND STRLEN($x) < 39""",
    "DATE": "ASCII($x) > ASCII('0') AND $x LIKE '____-__-__'",
    "TIMESTAMP": "CAST(TRY_CAST($x AS TIMESTAMP) AS TEXT) = $x AND STRLEN($x) = 19",
    "VARCHAR": "STRLEN($x) = LENGTH($x) AND ASCII($x) > 32 AND NOT ENDS_WITH($x, ' ')",
}


def with_shortcut(cell: Expr, how: Format | None, value: Expr) -> Expr:
    """The same value, sooner for a cell that is plainly written. With no format, it is text."""
    type_name = how.type if how else "VARCHAR"
    unusual = how and (how.exact or how.date_format or how.convention == "comma" or how is SHORTEST)
    if unusual or type_name not in _PLAIN:
        return value
    return sql(
        # Outside a CASE, DuckDB would compute parts of the slow value for every cell.
        f"COALESCE(CASE WHEN $plain THEN TRY_CAST($x AS {type_name}) END, "
        "CASE WHEN $x IS NOT NULL THEN $value END)",
        plain=sql(_PLAIN[type_name], x=cell),
        x=cell,
        value=value,
    )


# Texts that are not read, but explain why a column cannot be.
SOME_NUMBER = Format("VARCHAR", r"-?([1-9]\d{0,2}([.,'\p{Zs}]\d{3})+([.,]\d+)?|\d+([.,]\d+)?)")
SOME_DATE = Format("VARCHAR", rf"({_YEAR_LAST}|\d\d?/\d\d?/\d\d|{_NAMED_MONTH}\d\d(\d\d)?){_CLOCK}")
MARKED = Format("VARCHAR", r".*[.,/-].*\d")
WITH_UNIT = Format(
    "VARCHAR", r"-?\p{Sc} ?-?\d[\d.,]*|-?\d[\d.,]*(\p{Zs}?[%\p{Sc}]|\p{Zs}[\pL°]{1,4})"
)
PADDED = Format("VARCHAR", r".*\.\d\d0")
CLUES = (SOME_NUMBER, SOME_DATE, MARKED, PADDED, WITH_UNIT)
# Codes such as 1 and 1.5: no two texts in this format are the same number.
SHORTEST = Format("DOUBLE", r"-?(0|[1-9]\d{0,6})(\.\d{0,7}[1-9])?", on_request=True)
EXACT = tuple(
    Format(t, "", exact=True) for t in ("BOOLEAN", "BIGINT", "DOUBLE", "DATE", "TIMESTAMP")
)


def formats(file: File, like: Iterable[Column] = ()) -> list[Format]:
    """Those that the file's options allow, the narrowest first."""
    found = [
        Format("BOOLEAN", "(?i:true|false)", prepare="TRIM($x)"),
        Format("BOOLEAN", "(?i:true|false|yes|no|[tfyn01])", prepare="TRIM($x)", on_request=True),
        *numbers(file),
        *_dates(file),
        Format("TIME", _TIME),
        Format("INTERVAL", ".+", on_request=True),
    ]
    # A model's own type holds more digits than any that is chosen unasked.
    for each in {c.type: c for c in like}.values():
        if each.kind is Kind.DECIMAL and "," in each.type and file.decimal != ",":
            pattern = rf"-?\d+(\.\d{{0,{each.places}}}0*)?"
            found.append(Format(each.type, pattern, "point", on_request=True))
        elif each.type == "TIMESTAMP_NS":
            found.append(Format(each.type, f"{_YEAR_FIRST}[ T]{_TIME}", on_request=True))
    return found


def numbers(file: File) -> Iterator[Format]:
    yield Format("BIGINT", _WHOLE)
    yield Format("HUGEINT", _WHOLE)
    for convention, mark, other in ("point", ".", ","), ("comma", ",", "."):
        if (file.decimal or file.thousands) and mark != (file.decimal or "."):
            continue
        between = f"[{file.thousands or other + chr(39) + '’ '}]".replace(" ", r"\p{Zs}")
        grouped = rf"-?[1-9]\d{{0,2}}({between}\d{{3}})+"
        fraction = rf"[-+]?(0|[1-9]\d*)?[{mark}]\d*"
        plain = f"({_WHOLE}|{fraction}){_EXPONENT}|{_NOT_FINITE}"
        bare = f"REGEXP_REPLACE($x, '{between.replace(chr(39), chr(39) * 2)}', '', 'g')"
        if mark == ".":
            yield Format("DOUBLE", plain, convention)
        else:
            bare = f"REPLACE({bare}, ',', '.')"
        padded = rf"[-+]?\d+|{grouped}"
        yield Format("BIGINT", f"{_WHOLE}|{grouped}", convention, bare)
        yield Format("DOUBLE", rf"{plain}|{grouped}([{mark}]\d+)?", convention, bare)
        yield Format("BIGINT", f"({padded})([{mark}]0*)?", convention, bare, on_request=True)
        anyhow = rf"{plain}|({padded})([{mark}]\d*)?{_EXPONENT}"
        yield Format("DOUBLE", anyhow, convention, bare, on_request=True)


def _dates(file: File) -> Iterator[Format]:
    if stated := file.date_format:
        moment = "TIMESTAMP" if re.search("%-?[HIMSTXcfgnp]", stated) else "DATE"
        # A workbook's true dates, and ISO dates, may be among those in the stated format.
        iso = _YEAR_FIRST if moment == "DATE" else f"{_YEAR_FIRST}([ T]{_TIME})?"
        either = (
            "COALESCE(CAST(TRY_STRPTIME(TRIM($x), $format) AS TEXT), "
            f"REGEXP_EXTRACT(TRIM($x), '^{iso}$'))"
        )
        yield Format(
            ZONED if "%z" in stated.lower() else moment, ".+", "", either, date_format=stated
        )
    yield Format("DATE", _YEAR_FIRST)
    yield Format("TIMESTAMP", f"{_YEAR_FIRST}([ T]{_TIME})?")
    # DuckDB reads an offset only after the seconds, and with no space before it.
    seconds = r"REGEXP_REPLACE(TRIM($x), '([ T]\d+:\d+)([^:\d])', '\1:00\2')"
    closed_up = rf"REGEXP_REPLACE({seconds}, ' ([-+])', '\1')"
    yield Format(ZONED, f"{_YEAR_FIRST}[ T]{_TIME}{_OFFSET}|-?infinity", prepare=closed_up)
    for convention, pattern, orders in (
        ("day", _YEAR_LAST, ["%d %m %Y"]),
        ("month", _YEAR_LAST, ["%m %d %Y"]),
        ("", _NAMED_MONTH + r"\d{4}", ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]),
        ("", r"(19|20)\d\d[-/.]\d\d[-/.]\d\d", ["%Y %m %d"]),
    ):
        if convention and stated:
            continue
        for type_name, clock, clocks in ("DATE", "", [""]), ("TIMESTAMP", _CLOCK, _CLOCKS):
            listed = [order + each for order in orders for each in clocks]
            spaced = r"REGEXP_REPLACE(TRIM($x), '[-./,\p{Zs}]+', ' ', 'g')"
            read = f"TRY_STRPTIME(REPLACE({spaced}, 'Sept ', 'Sep '), {listed})"
            yield Format(type_name, pattern + clock, convention, read)
