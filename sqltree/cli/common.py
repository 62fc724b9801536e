"""The options that several commands share, each group gathered into one argument."""

from __future__ import annotations

import csv
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from sqltree.errors import require, unknown

if TYPE_CHECKING:
    from sqltree.trained import Model

Callback = Callable[..., None]
Decorator = Callable[[Callback], Callback]


class Option(click.Option):
    """An option that --help lists under a heading."""

    def __init__(self, flag: str, **settings: Any) -> None:
        super().__init__([flag], **settings)
        self.heading = "Options"


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


class Commands(click.Group):
    """Lists its commands in the order of their use, and suggests the nearest to a wrong name."""

    noun = "command"

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name.lower() not in self.commands:
            raise click.UsageError(str(unknown(self.noun, cmd_name, self.commands)))
        return self.commands[cmd_name.lower()]


def gathered(
    argument: str, heading: str, options: Sequence[Option], build: Callable[..., object] = dict
) -> Decorator:
    """Adds the options to a command, which gets `build(**those given)` as one argument."""

    def decorate(command: Callback) -> Callback:
        @functools.wraps(command)
        def gather(**values: Any) -> None:
            own = {str(option.name): values.pop(str(option.name)) for option in options}
            given = {key: value for key, value in own.items() if value not in (None, ())}
            command(**values, **{argument: build(**given)})

        for option in options:
            option.heading = heading
        # Click keeps a function's options here, the last first.
        vars(gather).setdefault("__click_params__", []).extend(reversed(options))
        return gather

    return decorate


def split_list(texts: Iterable[str]) -> list[str]:
    """Items between commas. One that has a comma of its own goes in double quotes."""
    return [item for row in csv.reader(texts, skipinitialspace=True) for item in row if item]


def list_option(flag: str, help: str, metavar: str = "COLUMN,…") -> Option:
    def split(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> object:
        return split_list(texts) if texts else None

    return Option(flag, metavar=metavar, multiple=True, callback=split, help=help)


@dataclass(frozen=True)
class Database:
    db: str | None = None
    memory_limit: str | None = None
    threads: int | None = None
    scratch_dir: str | None = None

    def open(self, *, write: bool = False, create: bool = False) -> AbstractContextManager[object]:
        from sqltree.engines.databases import open_database

        return open_database(**vars(self), write=write, create=create)

    def load(self, model: str, con: object, group: Sequence[str] = (), **size: int) -> Model:
        """A model's file or, in a database that the user named, a stored model."""
        from sqltree.workflow.store import load

        loaded = load(model, con=con if self.db else None)
        loaded = loaded.group(*group) if group else loaded
        return loaded.cut_back(**size) if size else loaded


stored_model_options = gathered("database", "Options", [
    Option("--db", metavar="FILE", help="The DuckDB file that holds a stored MODEL."),
], Database)  # fmt: skip
database_options = gathered("database", "Database", [
    Option("--db", metavar="FILE|URL", help="A DuckDB file, or another database's URL."),
    Option("--memory-limit", metavar="SIZE", help="For DuckDB, such as 2GB. [default: 80% of RAM]"),
    Option("--threads", type=click.IntRange(1), metavar="N", help="[default: one for each core]"),
    Option("--scratch-dir", metavar="FOLDER",
           help="Where data that does not fit in memory goes. [default: the temporary folder]"),
], Database)  # fmt: skip

file_options = gathered("reading", "Reading a file", [
    Option("--format", metavar="csv|json|parquet|excel", help="[default: by the extension]"),
    Option("--encoding", metavar="NAME", help="Such as cp1252 or utf-16. [default: utf-8]"),
    Option("--delimiter", metavar="CHAR", help="Between fields. [default: , ; | or tab]"),
    Option("--decimal", metavar="CHAR", help="The decimal mark, for ambiguous numbers."),
    Option("--thousands", metavar="CHAR", help="The mark between thousands."),
    Option("--date-format", metavar="FORMAT", help="Such as %d/%m/%Y, for ambiguous dates."),
    Option("--skip", type=click.IntRange(0), metavar="N", help="Lines above the header."),
    list_option("--names", "The columns' names, for a file with no header."),
    Option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    list_option("--missing", "Values to read as missing, such as ? or -999.", "TEXT,…"),
    list_option("--types", "Set types: text, number, integer, boolean, date, timestamp or time.",
                "COLUMN=TYPE,…"),
    Option("--exact-text", is_flag=True, default=None,
           help='Keep the spaces around text, and read "" as an empty string.'),
])  # fmt: skip


def source_of(text: str, reading: Mapping[str, Any]) -> object:
    """A SOURCE argument, with the options for reading it."""
    from sqltree.inputs import File, as_file

    if not reading:
        return text
    flag = next(iter(reading)).replace("_", "-")
    require(
        "format" in reading or as_file(text) is not None,
        f"--{flag} is for files. If {text!r} is one, give its --format too.",
    )
    pairs = [item.rpartition("=") for item in reading.get("types", ())]
    require(all(name for name, _, _ in pairs), "--types takes COLUMN=TYPE, as in zip=text.")
    return File(text, **{**reading, "types": {name: kind for name, _, kind in pairs}})


def optional_source(text: str | None, reading: Mapping[str, Any]) -> object:
    require(text is not None or not reading, "The options for reading a file need a file to read.")
    require(
        not re.fullmatch(r"0?\.\d+", text or ""),
        "Here --holdout takes a table, file or SELECT of unseen rows, and not a fraction. To set "
        "rows aside, fit with --holdout-where, and give a SELECT of them here.",
    )
    return None if text is None else source_of(text, reading)


cut_back_options = gathered("size", "Options", [
    Option("--max-depth", type=int, metavar="N", help="Cut the tree back to this depth."),
    Option("--max-leaves", type=int, metavar="N", help="Cut the tree back to N leaves."),
])  # fmt: skip
group_option = click.option(
    "--group",
    multiple=True,
    metavar="VALUE",
    help="Use this group's tree. Give one value for each column of --by.",
)
POSITIVE_HELP = "The class of interest. [default: yes, true or 1, or else the rarest]"
positive_option = click.option("--positive", metavar="CLASS", help=POSITIVE_HELP)
replace_option = click.option("--replace", is_flag=True, help="Overwrite an existing output.")
weight_option = click.option(
    "--weight", metavar="COLUMN", help="Row weights. [default: as in training]"
)
THRESHOLD_HELP = "Predict the class of interest when its probability is at least P."
