"""One way to load and query each engine, so that one test serves them all."""

import re
from itertools import count

_POSTGRES_TYPES = {"DOUBLE": "FLOAT8", "FLOAT": "REAL", "HUGEINT": "NUMERIC", "BLOB": "BYTEA"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class DuckDB:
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


class Postgres:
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


class Spark:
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
