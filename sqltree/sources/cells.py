"""Any kind of file as a table whose untyped columns are text."""

import glob
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from sqlglot import exp

from sqltree.errors import SqltreeError, require
from sqltree.inputs import File
from sqltree.model.columns import Column
from sqltree.sources import decoding, delimited, scans
from sqltree.sources.described import Database, check_names, columns_of, sql_folded
from sqltree.sources.footers import footers
from sqltree.sources.inference import Role
from sqltree.sources.workbooks import copy_sheet
from sqltree.sqlkit.build import Expr, any_of, column, name, named, ref, render, sql, text
from sqltree.sqlkit.relations import subquery

_PARTITION = re.compile(r"(?<![^/\\])([^/\\=?]+)=[^/\\]*[/\\]")


@dataclass
class Table:
    rows: Expr
    columns: Sequence[Column]
    untyped: dict[str, Role]  # the columns of text cells, and what the file says of each
    lasting: bool = True
    continental: bool = False  # whether points may well stand between thousands
    row_labels: Sequence[str] = ()
    unnamed: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Files:
    """The files that a path or glob matched."""

    db: Database
    file: File
    paths: Sequence[str]
    fixed: bool  # whether SQL lists them, or has the glob, so that a view sees new files
    expected: Collection[str]  # in lower case, names that the job will look for

    def table(self, *, copy: bool = False) -> Table:
        """With `copy`, CSV files are first rewritten in the one form that DuckDB always reads."""
        if self.file.kind == "parquet":
            rows = scans.call(
                "read_parquet", self._patterns, union_by_name=True, filename=self._file_name
            )
            self._require_zones_alike()
            return self._with_partitions(Table(rows, columns_of(self.db, rows), {}))
        return self._with_partitions(self._json() if self.file.kind == "json" else self._csv(copy))

    def _require_zones_alike(self) -> None:
        """Joining the files would read times without a zone in the session's."""
        mixed = sql(
            """SELECT name FROM $schemas WHERE REGEXP_MATCHES(duckdb_type, '^(DATE|TIMESTAMP)')
            GROUP BY name HAVING COUNT(DISTINCT REGEXP_MATCHES(duckdb_type, 'ZONE|TZ')) > 1""",
            schemas=scans.parquet_schemas(self._patterns),
        )
        for (label,) in self.db.execute(render(mixed)) if self.paths[1:] else ():
            raise SqltreeError(
                f"The column {label!r} has a time zone in some files and none in others. "
                "Write them all in one way."
            )

    @property
    def _patterns(self) -> Sequence[str]:
        if self.fixed and not self.file.is_remote:
            return [glob.escape(path) for path in self.paths]
        return self.paths if self.fixed else [self.file.pattern()]

    @property
    def _keys(self) -> list[str]:
        """The keys of the folders named key=value that every file is in."""
        first, *others = (_PARTITION.findall(path.partition("?")[0]) for path in self.paths)
        return [key for key in dict.fromkeys(first) if all(key in each for each in others)]

    @property
    def _file_name(self) -> str | None:
        return scans.FILE_NAME if self._keys else None

    def _with_partitions(self, table: Table) -> Table:
        if not self._keys:
            return table
        own = {sql_folded(c.name) for c in table.columns}
        values = {
            key: sql(
                "NULLIF(NULLIF(URL_DECODE(REGEXP_EXTRACT($path, $folder, 1)), 'NULL'), "
                "'__HIVE_DEFAULT_PARTITION__')",
                path=ref(scans.FILE_NAME),
                folder=text(rf"(?:.*[/\\]|^){re.escape(key)}=([^/\\]*)[/\\]"),
            )
            for key in self._keys
            if sql_folded(key) not in own
        }
        items = [exp.Star(except_=[ref(scans.FILE_NAME)])]
        added = [named(value, name(key)) for key, value in values.items()]
        rows = subquery(sql("SELECT $all FROM $rows", all=items + added, rows=table.rows), "files")
        untyped = table.untyped | dict.fromkeys(values, Role.ANY)
        untyped.pop(scans.FILE_NAME, None)
        return replace(table, rows=rows, columns=columns_of(self.db, rows), untyped=untyped)

    def _json(self) -> Table:
        patterns = self._patterns
        copy = any(decoding.encoding_of(self.file, path) != "utf-8" for path in self.paths)
        if copy := copy and all(map(decoding.is_readable, self.paths)):
            patterns = [glob.escape(decoding.utf8_copy(self.db, self.file, p)) for p in self.paths]
        found = self.db.execute(f"DESCRIBE FROM {render(scans.json(patterns))}")
        check_names(row[0].strip() for row in found)
        if any(row[0].endswith("_1") for row in found):  # DuckDB's name for A, beside a key a
            objects = scans.call("read_json_objects", patterns)
            keys = sql("SELECT DISTINCT UNNEST(JSON_KEYS(json)) FROM $x ORDER BY 1", x=objects)
            check_names(key for (key,) in self.db.execute(render(keys)))
        flat = {label: kind for label, kind, *_ in found if not kind.endswith(("]", ")"))}
        types = {label: "VARCHAR" if label in flat else kind for label, kind, *_ in found}
        rows = scans.call("read_json", patterns, columns=types, filename=self._file_name)
        untyped = {label: self._json_role(rows, label, kind) for label, kind in flat.items()}
        return Table(rows, columns_of(self.db, rows), untyped, lasting=not copy)

    def _json_role(self, rows: Expr, label: str, type_name: str) -> Role:
        if self.file.decimal or self.file.thousands:  # these can only be meant for strings
            return Role.ANY
        if type_name != "JSON":  # which stands for values of several types
            return Role.TYPED if re.search("INT|DOUBLE|BOOLEAN|NULL", type_name) else Role.TEXT
        merges = sql(
            "SELECT COUNT(DISTINCT TRIM($x)) > COUNT(DISTINCT $n) FROM $rows WHERE ISFINITE($n)",
            x=column(label),
            n=sql("TRY_CAST($x AS DOUBLE)", x=column(label)),
            rows=rows,
        )
        return Role.CODES if self.db.execute(render(merges))[0][0] else Role.ANY

    def _csv(self, copy: bool) -> Table:
        db, file, roles = self.db, self.file, list[Role]()
        labels = [path.partition("?")[0] if file.is_remote else path for path in self.paths]
        if file.kind == "excel":
            require(not (file.is_glob or file.is_remote), "A workbook must be a single local file.")
            part, roles = copy_sheet(db, file, self.paths[0], self.expected)
            parts = [part]
        else:
            parts = [
                delimited.inspect(db, file, path, label, self.expected)
                for path, label in zip(self.paths, labels, strict=True)
            ]
        layout = parts[0].layout
        if copy or not delimited.are_alike(parts):
            parts = [delimited.regular_copy(db, *pair) for pair in zip(parts, labels, strict=True)]
        lasting = parts[0].path == self.paths[0]
        patterns = self._patterns if lasting else [glob.escape(part.path) for part in parts]
        rows = delimited.scan(file, parts, patterns, named=bool(self._keys))
        columns = columns_of(db, rows)
        names = [c.name for c in columns]
        untyped = dict.fromkeys(names, Role.ANY) | dict(zip(names, roles, strict=False))
        continental = layout.delimiter == ";" or Role.MIXED in roles
        table = Table(rows, columns, untyped, lasting, continental)
        table.unnamed = [n for n, heading in zip(names, layout.header, strict=False) if not heading]
        table.row_labels = list(takewhile(table.unnamed.__contains__, names))
        if found := [each for part in parts for each in footers(db, file, part)]:
            footer = any_of(test for test, _ in found)
            kept = sql("SELECT * FROM $rows WHERE NOT $footer", rows=rows, footer=footer)
            table.rows = subquery(kept, "cells")
            table.notes += dict.fromkeys(note for _, note in found)
        return table
