"""Which format each column of text cells is in. Every row has a say, and nothing is guessed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from sqltree.inputs import File
from sqltree.model.columns import NUMBERS, Column, Kind
from sqltree.sources import formats
from sqltree.sources.described import Database
from sqltree.sources.formats import RIVALS, Format
from sqltree.sqlkit.build import Expr, column, inline, ref, render, sql, verbatim, with_steps

SAMPLE_CELLS = 20_000
_DATES = frozenset({Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ})
_FAMILIES = {"numbers": NUMBERS, "dates": _DATES}
_AS_TEXT = "or give the column the type text in the option types."


class Role(Enum):
    """What is known of a column before its cells are seen."""

    ANY = auto()
    TEXT = auto()  # the file says that its cells are text, which may still spell dates
    TYPED = auto()  # the file says that they are not text, so no convention applies to them
    MIXED = auto()  # some of its numbers are stored as text, in whatever way they were typed
    CODES = auto()  # different texts must stay different values
    UNTOUCHED = auto()  # it is handed back as written
    STATED = auto()  # the option types gives its type
    LEARNT = auto()  # a model gives its type


class Field(NamedTuple):
    role: Role
    like: Column | None = None
    needed: bool = True  # if not, a column that cannot be read is left as text


class Cells(NamedTuple):
    """Those of a column's cells that fit the same formats."""

    formats: frozenset[Format]
    blank: bool
    total: int
    example: str


class Choice(NamedTuple):
    format: Format | None  # None for text
    error: str = ""
    note: str = ""


@dataclass
class Survey:
    """Chooses formats from the first rows, and reads on only where they leave a doubt."""

    db: Database
    file: File
    rows: Expr
    fields: Mapping[str, Field]
    continental: bool  # whether 1.250 is as likely to be a whole number

    def __post_init__(self) -> None:
        self._formats = formats.formats(self.file, [f.like for f in self.fields.values() if f.like])
        limit = max(20, SAMPLE_CELLS // max(1, len(self.fields)))
        first = sql("SELECT * FROM (SELECT * FROM $rows LIMIT $n)", rows=self.rows, n=limit)
        self.cells: dict[str, list[Cells]] = {label: [] for label in self.fields}
        self.is_complete = self._look(first, list(self.fields)) < limit
        if not self.is_complete:
            self._look_at_all(label for label, c in self.choices().items() if c.error or c.note)

    def complete(self) -> None:
        """Check the choices against every row, and look again at the columns that fail."""
        if self.is_complete:
            return
        tests = {}
        for label, (how, _, _) in self.choices().items():
            cell = column(label)
            if how:
                tests[label] = sql(
                    "BOOL_OR(CASE WHEN $value IS NULL THEN $filled END)",
                    value=how.value(cell),
                    filled=sql("$x IS NOT NULL", x=cell)
                    if how.exact
                    else sql("NOT $blank", blank=formats.is_blank(cell, self.file)),
                )
        query = sql("SELECT COUNT(*), $all FROM $rows", all=list(tests.values()), rows=self.rows)
        [(_, *misfits)] = self.db.execute(render(query))
        self._look_at_all(label for label, bad in zip(tests, misfits, strict=True) if bad)
        self.is_complete = True

    def _look_at_all(self, labels: Iterable[str]) -> None:
        self._look(sql("SELECT * FROM $rows", rows=self.rows), list(labels))

    def _look(self, rows: Expr, labels: Sequence[str]) -> int:
        """Group the cells of these columns by the formats that they fit, and count the rows."""
        if not labels:
            return 0
        every = list({f: 0 for each in labels for f in self._allowed(self.fields[each])})
        every += [f for f in (*self._formats, *formats.CLUES) if f not in every]
        cell = ref("cell")
        query = with_steps(
            sql(
                "SELECT position, [$fits], $blank, cell IS NULL, SUM(n), MIN(cell) FROM counted "
                "GROUP BY ALL ORDER BY ALL",
                fits=[verbatim(_fit_test(each)) for each in every],
                blank=formats.is_blank(cell, self.file),
            ),
            chosen=rows,
            cells=sql(
                "SELECT UNNEST(RANGE($n)) AS position, UNNEST([$cells]) AS cell FROM chosen",
                n=len(labels),
                cells=[column(label) for label in labels],
            ),
            counted=sql("SELECT position, cell, COUNT(*) AS n FROM cells GROUP BY ALL"),
        )
        self.cells |= {label: [] for label in labels}
        seen = 0
        for position, fits, blank, empty, total, example in self.db.execute(render(query)):
            seen += total
            if not empty:
                fitting = frozenset(each for each, fit in zip(every, fits, strict=True) if fit)
                self.cells[labels[position]].append(Cells(fitting, blank, total, example))
        return seen // len(labels)

    def _allowed(self, field: Field) -> Sequence[Format]:
        if field.like:
            kind, wanted = field.like.kind, field.like.type
            kinds = next((each for each in _FAMILIES.values() if kind in each), {kind})
            if field.role is Role.STATED and kind is not Kind.TIMESTAMP:
                kinds = {kind}
            allowed = [f for f in self._formats if f.kind in kinds]
            return sorted(allowed, key=lambda f: (f.type != wanted, f.kind is not kind))
        if field.role is Role.UNTOUCHED:
            return formats.EXACT
        usual = [f for f in self._formats if not f.on_request]
        if field.role is Role.TEXT:
            return [f for f in usual if f.kind in (*_DATES, Kind.TIME)]
        if field.role is Role.TYPED:
            return [f for f in usual if f.convention != "comma"]
        if field.role is Role.CODES:
            plain = [f for f in usual if not f.convention]
            return [*plain, formats.SHORTEST, *formats.EXACT]
        return usual

    def choices(self) -> dict[str, Choice]:
        fitting = {}
        for label, field in self.fields.items():
            cells = self.cells[label]
            fitting[label] = [
                f
                for f in self._allowed(field)
                if all(f in c.formats or (c.blank and not f.exact) for c in cells)
            ]
        # A column that can be read in only one way shows how the file's others are written.
        shown = {
            fits[0].convention
            for label, fits in fitting.items()
            if fits and self._marked(label) and not _rival(fits)
            if self.fields[label].role is not Role.TYPED
        }
        return {label: self._choice(label, fits, shown) for label, fits in fitting.items()}

    def _filled(self, label: str) -> list[Cells]:
        return [c for c in self.cells[label] if not c.blank]

    def _marked(self, label: str) -> list[Cells]:
        """The cells that a convention could make a difference to."""
        return [c for c in self._filled(label) if formats.MARKED in c.formats]

    def _pads_some(self, label: str) -> bool:
        """As with 950 and 12.000: whatever padded one fraction would have written 950.000."""
        cells = self._filled(label)
        padded = any(formats.PADDED in c.formats for c in cells)
        return padded and len(self._marked(label)) < len(cells)

    def _choice(self, label: str, fits: Sequence[Format], shown: Collection[str]) -> Choice:
        field = self.fields[label]
        if not fits:
            return self._as_text(label, field)
        first, rival, marked = fits[0], _rival(fits), self._marked(label)
        if not (rival and marked):
            return Choice(first)
        backed = [f for f in (first, rival) if f.convention in shown]
        point = first if first.convention == "point" else rival
        is_plain = any(f.convention == "point" and f.prepare == "$x" for f in fits)
        if is_plain and not (self.continental or self._pads_some(label)):
            backed = [] if "comma" in shown and "point" not in shown else [point]
        if len(backed) == 1:
            return Choice(backed[0])
        return Choice(None, _ambiguous(label, marked[0].example, first.kind in NUMBERS))

    def _as_text(self, label: str, field: Field) -> Choice:
        """Why no format fits, if the user should know."""
        cells = self._filled(label)
        if field.role is Role.UNTOUCHED or (field.like and field.like.kind is Kind.TEXT):
            return Choice(None)

        def misfits(among: Collection[Format]) -> list[Cells]:
            return [c for c in cells if c.formats.isdisjoint(among)]

        def share(among: Collection[Format]) -> float:
            return 1 - sum(c.total for c in misfits(among)) / sum(c.total for c in cells)

        def odd(among: Collection[Format]) -> list[Cells]:
            """The cells that the best of these formats cannot read."""
            return misfits([max(among, key=lambda each: share([each]))])

        numbers, dates = ([f for f in self._formats if f.kind in k] for k in (NUMBERS, _DATES))
        is_codes = not odd(numbers)  # such as 007, or numbers that the file calls text
        if field.role is not Role.CODES and not is_codes:
            if not misfits(dates) and 0 < share([f for f in dates if f.type == formats.ZONED]) < 1:
                return Choice(
                    None,
                    f"The column {label!r} has times with an offset from UTC and times without, "
                    f"such as {odd(dates)[0].example!r}. Write them all in one way, {_AS_TEXT}",
                )
            for family, clue in (numbers, formats.SOME_NUMBER), (dates, formats.SOME_DATE):
                unclear = [c for c in odd(family) if clue in c.formats]
                believed = field.role is Role.TEXT and family is numbers
                if unclear and share([*family, clue]) >= 0.9 and not believed:
                    return Choice(None, _ambiguous(label, unclear[0].example, family is numbers))
        if field.like:
            example = odd(self._allowed(field))[0].example
            what = next((w for w, kinds in _FAMILIES.items() if field.like.kind in kinds), None)
            claim = (
                f"The model learnt {label!r} as {what or field.like.type}"
                if field.role is Role.LEARNT
                else f"The option types says that {label!r} is {field.like.type}"
            )
            advice = "If that means no value, list it in the file option missing."
            if is_codes and what == "numbers":
                advice = "It has fractions, so give it the type number."
            if what == "dates":
                advice += " If it is a date, set date_format."
            return Choice(None, f"{claim}, but the file has {example!r} there. {advice}")
        if is_codes:
            usual = [f for f in numbers if not f.on_request]
            note = (
                f"{label!r} was read as text, because the file stores numbers there as text. To "
                "split it by size, give it the type number in the file option types."
            )
            return Choice(None, note="" if odd(usual) else note)
        for what, family in ("numbers", numbers), ("dates", dates):
            if share(family) > 0.5 and (others := odd(family)):
                return Choice(
                    None,
                    note=f"{label!r} is mostly {what}, but was read as text because of "
                    f"{sum(c.total for c in others):,} of its values, such as "
                    f"{others[0].example!r}. Correct them, or list those that mean no value in "
                    "the file option missing.",
                )
        if share([formats.WITH_UNIT]) > 0.5:
            example = next(c.example for c in cells if formats.WITH_UNIT in c.formats)
            return Choice(
                None,
                note=f"{label!r} was read as text, because its numbers have units, as in "
                f"{example!r}. To split it by size, remove them.",
            )
        return Choice(None)


@lru_cache(256)
def _fit_test(how: Format) -> str:
    return inline(sql("$value IS NOT NULL", value=how.value(ref("cell"))))


def _rival(fits: Sequence[Format]) -> Format | None:
    """A format that reads the same cells as the first, by the opposite convention."""
    return next((f for f in fits if f.convention == RIVALS.get(fits[0].convention)), None)


def _ambiguous(label: str, example: str, numeric: bool) -> str:
    what, advice = (
        ("numbers", "decimal or thousands to the marks that it uses")
        if numeric
        else ("dates", "date_format, such as '%d/%m/%Y' or '%m/%d/%Y'")
    )
    return (
        f"The column {label!r} has {what} such as {example!r}, which can be read in more than "
        f"one way. Set the file option {advice}, {_AS_TEXT}"
    )
