"""A script's statements, and the grammar of CREATE MODEL and DROP MODEL."""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NoReturn

import sqlglot
from sqlglot.errors import SqlglotError

from sqltree.engines.duckdb.script import Token, tokenize
from sqltree.errors import SqltreeError, require
from sqltree.inputs import is_query

_CONSTANTS = {"TRUE": True, "FALSE": False, "NULL": None}


@dataclass(frozen=True)
class Statement:
    text: str  # as written, from the semicolon before it to the one after
    line: int  # of its first word
    tokens: tuple[Token, ...]
    start: int  # where the text is in the script

    @property
    def words(self) -> list[str]:
        return [token.text.upper() for token in self.tokens]

    def between(self, first: Token, last: Token) -> str:
        return self.text[first.start - self.start : last.end - self.start]


@dataclass(frozen=True)
class CreateModel:
    name: tuple[str, ...]
    options: dict[str, Any]
    query: str
    table: str | None  # the query's one table, if it only picks columns from it
    replace: bool
    if_not_exists: bool


@dataclass(frozen=True)
class DropModel:
    name: tuple[str, ...]
    if_exists: bool


def split(script: str) -> list[Statement]:
    try:
        require(b"\0" not in script.encode(), "The script has a NUL character. Is it UTF-16?")
    except UnicodeError:
        raise SqltreeError("The script has a character that is not valid Unicode.") from None
    statements, start, line, counted = [], 0, 1, 0
    for ends, group in groupby(tokenize(script), key=lambda token: token.text == ";"):
        tokens = tuple(group)
        if ends:
            start = tokens[-1].end
            continue
        line += script.count("\n", counted, tokens[0].start)
        counted = tokens[0].start
        statements.append(Statement(script[start : tokens[-1].end], line, tokens, start))
    return statements


def parse_name(text: str) -> tuple[str, ...]:
    """A model's name, qualified or not. Text that SQL would need quotes for is one whole name."""
    with suppress(SqltreeError):
        reader = _Reader(Statement(text, 1, tuple(tokenize(text)), 0))
        parts = reader.qualified_name()
        reader.expect("")
        return parts
    return (text,)


def parse(statement: Statement) -> CreateModel | DropModel | None:
    """What a statement asks of sqltree, or None if it is DuckDB's."""
    reader = _Reader(statement)
    if reader.take("DROP", "MODEL"):
        if_exists = reader.take("IF", "EXISTS")
        drop = DropModel(reader.qualified_name(), if_exists)
        reader.expect("", "the end of the statement")
        return drop
    for temporary in "TEMP", "TEMPORARY":
        for head in ("CREATE",), ("CREATE", "OR", "REPLACE"):
            require(not reader.take(*head, temporary, "MODEL"), "A model cannot be temporary.")
    replace = reader.take("CREATE", "OR", "REPLACE", "MODEL")
    if not (replace or reader.take("CREATE", "MODEL")):
        return None
    if_not_exists = reader.take("IF", "NOT", "EXISTS")
    require(not (replace and if_not_exists), "Use OR REPLACE or IF NOT EXISTS, but not both.")
    name = reader.qualified_name()
    reader.expect("OPTIONS", "OPTIONS (algorithm = '…', target = '…')")
    options = reader.options()
    reader.expect("AS", "AS and a SELECT")
    query = reader.rest()
    if not is_query(query):
        reader.fail("a SELECT")
    return CreateModel(name, options, query, reader.lone_table(), replace, if_not_exists)


class _Reader:
    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.words = [*statement.words, ""]  # the empty word is the end
        self.tokens = [*statement.tokens, Token("", "end", 0)]
        self.at = 0

    def take(self, *words: str) -> bool:
        found = tuple(self.words[self.at : self.at + len(words)]) == words
        self.at += len(words) * found
        return found

    def expect(self, word: str, description: str = "") -> None:
        if not self.take(word):
            self.fail(description or repr(word))

    def fail(self, expected: str) -> NoReturn:
        found = self.tokens[self.at].text[:40]
        raise SqltreeError(
            f"Expected {expected}, but {f'found {found!r}' if found else 'the statement ended'}."
        )

    def rest(self) -> str:
        first, last = self.tokens[self.at], self.tokens[-2]
        return self.statement.between(first, last) if first.text else ""

    def name(self, what: str = "a name") -> str:
        written = self.tokens[self.at].text
        quoted = len(written) > 2 and written[0] == written[-1] == '"'
        whole = quoted and '"' not in written[1:-1].replace('""', "")
        if not (whole or written.replace("$", "_").isidentifier()) or written[0] == "$":
            self.fail(what)
        self.at += 1
        return written[1:-1].replace('""', '"') if quoted else written

    def names(self, separator: str) -> tuple[str, ...]:
        found = [self.name()]
        while self.take(separator):
            found.append(self.name())
        return tuple(found)

    def qualified_name(self) -> tuple[str, ...]:
        if self.words[self.at : self.at + 2] == ["OPTIONS", "("]:
            self.fail("the model's name")
        parts = self.names(".")
        require(len(parts) <= 3, "A model's name has at most three parts: database.schema.name.")
        return parts

    def more(self, closing: str, *, first: bool) -> bool:
        """Whether a list has another item. As elsewhere in DuckDB, a comma may follow the last."""
        if not first and not self.take(","):
            self.expect(closing, f"',' or {closing!r}")
            return False
        return not self.take(closing)

    def options(self) -> dict[str, Any]:
        self.expect("(")
        options: dict[str, Any] = {}
        while self.more(")", first=not options):
            option = self.name("an option's name").lower()
            require(option not in options, f"The option {option} is given twice.")
            self.expect("=", f"'=' after {option}")
            options[option] = self.value()
        return options

    def value(self) -> Any:
        if self.take("["):
            items: list[Any] = []
            while self.more("]", first=not items):
                items.append(self.scalar())
            return items
        if self.take("{") or self.take("MAP", "{"):
            entries: dict[Any, Any] = {}
            while self.more("}", first=not entries):
                key = self.scalar()
                require(key not in entries, f"The key {key!r} is given twice.")
                self.expect(":")
                entries[key] = self.scalar()
            return entries
        return self.scalar()

    def scalar(self) -> Any:
        negative = self.take("-")
        token, word = self.tokens[self.at], self.words[self.at]
        value: Any
        try:
            if token.kind == "numeric_const" or negative:
                if not math.isfinite(float(word)):
                    self.fail("a value")
                number = int(word) if word.replace("_", "").isdigit() else float(word)
                value = -number if negative else number
            elif token.kind == "string_const":
                [literal] = sqlglot.tokenize(token.text, "duckdb")
                value = literal.text
            elif word in _CONSTANTS:
                value = _CONSTANTS[word]
            else:
                return self.name("a value")
        except (ValueError, SqlglotError):
            self.fail("a value")
        self.at += 1
        return value

    def lone_table(self) -> str | None:
        """The table, if the rest is `[SELECT * [EXCLUDE (…)] | SELECT columns] FROM table`."""
        try:
            if self.take("SELECT", "*", "EXCLUDE", "("):
                self.names(",")
                self.expect(")")
            elif self.take("SELECT", "*", "EXCLUDE"):
                self.name()
            elif not self.take("SELECT", "*") and self.take("SELECT"):
                self.names(",")
            self.expect("FROM")
            first = self.at
            self.qualified_name()
            self.expect("")
        except SqltreeError:
            return None
        return "".join(token.text for token in self.tokens[first:])
