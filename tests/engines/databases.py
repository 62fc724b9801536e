"""One way to load and query each engine, so that one test serves them all."""

import json
import re
from itertools import count

from sqltree.engines import connect
from tests.engines.servers import wait_until

_POSTGRES_TYPES = {"DOUBLE": "FLOAT8", "FLOAT": "REAL", "HUGEINT": "NUMERIC", "BLOB": "BYTEA"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    lacks = ()  # of the types in test_awkward.py
    read_only = False  # whether training only SELECTs
    keeps_order = True

    def leftovers(self):
        return []


def described(rows):
    return list(zip(rows.columns, map(str, rows.types), strict=True))


def selected(rows, casts, otherwise="{}"):
    """The relation, with each column whose type begins like a key of `casts` put through it."""
    items = [
        next((cast for start, cast in casts.items() if kind.startswith(start)), otherwise).format(
            quoted(name)
        )
        + f" AS c{index}"
        for index, (name, kind) in enumerate(described(rows))
    ]
    return rows.select(", ".join(items))


class DuckDB(Database):
    dialect = "duckdb"

    def __init__(self, con):
        self.con = con

    def load(self, table, rows):
        """Make a table from a DuckDB relation."""
        self.con.register("incoming", rows.to_arrow_table())
        casts = [f"CAST({quoted(n)} AS {t}) AS {quoted(n)}" for n, t, *_ in rows.description]
        self.rows(f"CREATE OR REPLACE TABLE {table} AS SELECT {', '.join(casts)} FROM incoming")
        self.con.unregister("incoming")

    def rows(self, statement):
        return self.con.execute(statement).fetchall()

    def leftovers(self):
        return [name for _, _, name, *_ in self.rows("SHOW ALL TABLES") if "sqltree" in name]


class Postgres(Database):
    dialect = "postgres"

    def __init__(self, con, folder):
        self.con, self.folder = con, folder

    def load(self, table, rows):
        columns = []
        for index, (name, kind) in enumerate(zip(rows.columns, map(str, rows.types), strict=True)):
            if labels := re.fullmatch(r"ENUM(\(.*\))", kind):
                kind = f"{table}_enum_{index}"
                self.rows(f"DROP TYPE IF EXISTS {kind} CASCADE")
                self.rows(f"CREATE TYPE {kind} AS ENUM {labels[1]}")
            columns.append(f"{quoted(name)} {_POSTGRES_TYPES.get(kind, kind)}")
        self.rows(f"DROP TABLE IF EXISTS {table} CASCADE")
        self.rows(f"CREATE TABLE {table} ({', '.join(columns)})")
        path = self.folder / "rows.csv"
        rows.write_csv(str(path), header=False)
        with (
            self.con.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy,
            path.open("rb") as file,
        ):
            while block := file.read(1 << 20):
                copy.write(block)
        self.rows(f"VACUUM ANALYZE {table}")

    def rows(self, statement):
        cursor = self.con.execute(statement)
        return cursor.fetchall() if cursor.description else []

    def leftovers(self):
        return self.rows("SELECT relname FROM pg_class WHERE relname LIKE '%sqltree%'")


class Standby(Postgres):
    """`con` is a role with only SELECT, on a hot standby."""

    read_only = True

    def __init__(self, con, primary):
        self.con, self.primary = con, primary

    def load(self, table, rows):
        self.primary.load(table, rows)
        self.catch_up()

    def catch_up(self):
        [(end,)] = self.primary.rows("SELECT pg_current_wal_lsn()::TEXT")
        wait_until(lambda: self.rows(f"SELECT pg_last_wal_replay_lsn() >= '{end}'") == [(True,)])


class SQLite(Database):
    dialect, read_only = "sqlite", True
    lacks = ("hugeint", "decimal", "float", "timestamptz", "time", "interval")

    def __init__(self, con):
        self.con = con
        with connect(con):  # which lends it the hash functions
            pass

    def load(self, table, rows):
        columns = [f"{quoted(n)} {t if t == 'BOOLEAN' else ''}" for n, t in described(rows)]
        self.rows(f"DROP TABLE IF EXISTS {table}")
        self.rows(f"CREATE TABLE {table} ({', '.join(columns)})")
        casts = dict.fromkeys(("DATE", "TIME", "UUID"), "{}::TEXT") | {"DECIMAL": "{}::DOUBLE"}
        casts = {"TIMESTAMP WITH": "({} AT TIME ZONE 'UTC')::TEXT || 'Z'"} | casts
        marks = ", ".join("?" * len(columns))
        with self.con:
            statement = f"INSERT INTO {table} VALUES ({marks})"
            self.con.executemany(statement, selected(rows, casts).fetchall())

    def rows(self, statement):
        return self.con.execute(statement).fetchall()


class ClickHouse(Database):
    dialect, read_only, keeps_order = "clickhouse", True, False
    lacks = ("time", "interval")
    TYPES = (
        ("BIGINT", "Int64"),
        ("HUGEINT", "Int128"),
        ("UBIGINT", "UInt64"),
        ("DECIMAL", "Decimal"),
        ("DATE", "Date32"),
        ("TIMESTAMP WITH TIME ZONE", "DateTime64(6, 'Asia/Tokyo')"),
        ("TIMESTAMP", "DateTime64(6)"),
    )

    def __init__(self, con, folder):
        self.con, self.path = con, folder / "rows.parquet"

    def load(self, table, rows):
        columns = []
        for index, (name, kind) in enumerate(described(rows)):
            for ours, theirs in self.TYPES:
                kind = re.sub(f"^{ours}", theirs, kind)
            [(gaps,)] = rows.aggregate(f"COUNT(*) - COUNT(#{index + 1})").fetchall()
            kind = "Array(String)" if kind == "BLOB" else f"Nullable({kind})" if gaps else kind
            columns.append(f"{quoted(name)} {kind}".replace("\\", "\\\\"))
        casts = {"HUGEINT": "{}::TEXT", "UUID": "{}::TEXT", "BLOB": "[{}::TEXT]"}
        selected(rows, casts).write_parquet(str(self.path))
        create = f"CREATE OR REPLACE TABLE {table} ({', '.join(columns)})"
        self.con.command(f"{create} ENGINE = MergeTree ORDER BY tuple()")
        self.con.command(f"INSERT INTO {table} SELECT * FROM (SELECT * FROM file('{self.path}'))")

    def rows(self, statement):
        return [tuple(row) for row in self.con.query(statement).result_rows]


class Trino(Database):
    dialect, read_only, keeps_order = "trino", True, False
    lacks = ("interval",)
    TYPES = (
        ("HUGEINT", "DECIMAL(38, 0)"),
        ("FLOAT", "REAL"),
        ("BLOB", "VARBINARY"),
        ("ENUM.*", "VARCHAR"),
        ("(TIMESTAMP|TIME)", r"\1(6)"),
    )

    def __init__(self, con):
        self.con = con

    def load(self, table, rows):
        items = []
        for place, (name, kind) in enumerate(described(rows), 1):
            for ours, theirs in self.TYPES:
                kind = re.sub(f"^{ours}", theirs, kind)
            items.append(f"CAST(r[{place}] AS {kind}) AS {quoted(name)}")
        casts = dict.fromkeys(
            ("DOUBLE", "FLOAT"), "REPLACE(REPLACE({}::TEXT, 'inf', 'Infinity'), 'nan', 'NaN')"
        )
        casts["TIMESTAMP WITH"] = "({} AT TIME ZONE 'UTC')::TEXT || ' UTC'"
        values = selected(rows, casts, "{}::TEXT").fetchall()
        self.rows(f"DROP TABLE IF EXISTS {table}")
        size = 20_000 // len(items)  # a query may be a megabyte long
        for start in range(0, len(values), size):
            listed = json.dumps(values[start : start + size]).replace("'", "''")
            self.rows(
                f"""{f"INSERT INTO {table}" if start else f"CREATE TABLE {table} AS"}
                SELECT {", ".join(items)}
                FROM UNNEST(CAST(JSON_PARSE('{listed}') AS ARRAY(ARRAY(VARCHAR)))) AS listed (r)"""
            )

    def rows(self, statement):
        return [tuple(row) for row in self.con.cursor().execute(statement).fetchall()]


class Spark(Database):
    dialect = "spark"

    def __init__(self, con, folder):
        self.con = con
        self.paths = (str(folder / f"rows_{n}.parquet") for n in count())

    def load(self, table, rows):
        # Parquet has no type for these that Spark reads.
        casts = {"HUGEINT": "{}::DECIMAL(38, 0)", "UUID": "{}::TEXT", "INTERVAL": "epoch_us({})"}
        casts["TIME"] = "{}::TEXT"
        kinds = dict(zip(rows.columns, map(str, rows.types), strict=True))
        items = [f"{casts.get(t, '{}').format(quoted(n))} AS {quoted(n)}" for n, t in kinds.items()]
        path = next(self.paths)
        rows.select(", ".join(items)).write_parquet(path)
        frame = self.con.read.parquet(path)
        for name, kind in kinds.items():
            if kind == "INTERVAL":
                frame = frame.withColumn(name, (frame[name] / 1e6).cast("decimal(18, 6)"))
                frame = frame.withColumn(name, frame[name].cast("interval day to second"))
            elif kind == "TIME":
                frame = frame.withColumn(name, frame[name].cast("time"))
        frame.createOrReplaceTempView(table)

    def rows(self, statement):
        return [tuple(row) for row in self.con.sql(statement).collect()]

    def leftovers(self):
        kept = self.con.sparkContext._jsc.getPersistentRDDs()
        return [*self.rows("SHOW TABLES LIKE '*sqltree*'"), *kept]
