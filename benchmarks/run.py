"""Race sqltree against its peers, and print the results as Markdown.

    python benchmarks/run.py core learners --data /some/scratch/folder

Each contender runs in a fresh process, in alternation, and the median is reported. Linux only.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import duckdb
from suites import SUITES

HERE = Path(__file__).parent


def wide_macro(name, n_columns):
    """Four of the columns carry signal."""
    columns = ", ".join(f"uniform(i, seed, {k}) AS x{k}" for k in range(n_columns))
    second, last = n_columns * 3 // 5, n_columns - 1
    return f"""CREATE OR REPLACE MACRO {name}(n, seed) AS TABLE
        SELECT * EXCLUDE (i), 3 * x7 * x{second} - 2 * (x{last} > 0.3)::INTEGER + x123 AS amount,
            coin(i, seed + 9, amount) AS label
        FROM (SELECT i, {columns} FROM range(n) r(i))"""


class Data:
    """Makes each table or file once."""

    def __init__(self, folder, shrink):
        self.folder, self.shrink = Path(folder), shrink
        self.db = str(self.folder / "tables.duckdb")
        self.execute((HERE / "tables.sql").read_text() + (HERE / "shapes.sql").read_text())

    def execute(self, script):
        with duckdb.connect(self.db) as con:
            con.execute("SET enable_progress_bar = false")
            con.execute(script)

    def table(self, macro, rows, seed):
        rows = int(max(rows / self.shrink, min(rows, 1000)))
        name = f"{macro}_{rows}_{seed}"
        self.execute(f"CREATE TABLE IF NOT EXISTS {name} AS FROM {macro}({rows}, {seed})")
        return name

    def job(self, macro, rows, target="label", test_rows=5e5):
        test = self.table(macro, test_rows, seed=2)
        return {"db": self.db, "source": self.table(macro, rows, 1), "test": test, "target": target}

    def wide(self, n_columns, rows, target="label"):
        self.execute(wide_macro(f"wide{n_columns}", n_columns))
        return self.job(f"wide{n_columns}", rows, target, test_rows=rows / 4)

    def classes(self, n_classes, rows):
        self.execute(
            f"""CREATE OR REPLACE MACRO classes{n_classes}(n, seed) AS TABLE
            FROM some_classes(n, seed, {n_classes})"""
        )
        return self.job(f"classes{n_classes}", rows, test_rows=rows) | {"classes": n_classes}

    def file(self, rows, extension):
        path = self.folder / f"{re.sub(r'[^a-z0-9]+', '_', rows)}.{extension}"
        if not path.exists():
            self.execute(f"COPY (FROM {rows}) TO '{path}'")
        return str(path)

    def star(self, table):
        self.execute(
            f"""CREATE TABLE IF NOT EXISTS {table}_cities AS
                SELECT row_number() OVER () AS place, *
                FROM (SELECT DISTINCT country, city FROM {table});
            CREATE TABLE IF NOT EXISTS {table}_facts AS
                SELECT t.* EXCLUDE (country, city), place FROM {table} t JOIN {table}_cities c
                ON (t.country, t.city) IS NOT DISTINCT FROM (c.country, c.city);
            CREATE OR REPLACE VIEW {table}_star AS
                SELECT * EXCLUDE (place) FROM {table}_facts JOIN {table}_cities USING (place)"""
        )
        return f"{table}_star"

    def joined(self, table):
        self.execute(
            f"""CREATE TABLE IF NOT EXISTS {table}_places AS
                SELECT customer_id, country, city FROM {table};
            CREATE OR REPLACE VIEW {table}_joined AS
                FROM (SELECT * EXCLUDE (country, city) FROM {table})
                JOIN {table}_places USING (customer_id)"""
        )
        return f"{table}_joined"


def run_once(job):
    if job.get("classes") and job.get("algorithm"):
        job = job | {"options": job["options"] | {"task": "classification"}}
    command = [sys.executable, HERE / "contenders.py", json.dumps(job)]
    return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def warm(job):
    """Bring the source into the page cache, so that the first contender does not pay for it."""
    if "/" in job["source"]:
        with open(job["source"], "rb") as file:
            while file.read(1 << 24):
                pass
    else:
        with duckdb.connect(job["db"], read_only=True) as con:
            con.execute(f"SELECT max(hash(COLUMNS(*))) FROM {job['source']}").fetchall()


def report(race, repeats):
    contenders = race.ours | race.peers | (race.beside or {})
    runs = {name: [] for name in contenders}
    for _ in range(repeats):
        warm(race.job)
        for name, job in contenders.items():
            runs[name].append(run_once(race.job | job))
    medians = {
        name: {key: median(run[key] for run in each) for key in each[0] if each[0][key]}
        for name, each in runs.items()
    }
    fastest = min((medians[name]["seconds"] for name in race.peers), default=None)
    print(f"\n### {race.title}\n")
    print("| | Seconds | Range | Of which fetch | Speed-up | Peak MB | Quality | Leaves |")
    print("| --- |" + " ---: |" * 7)
    for name, found in medians.items():
        times = [run["seconds"] for run in runs[name]]
        found |= {"ratio": fastest / found["seconds"]} if fastest and name in race.ours else {}
        forms = {"fetch": "{:.2f}", "ratio": "{:.2f}x", "peak_mb": "{:,.0f}", "quality": "{:.4f}"}
        cells = [name, f"{found['seconds']:.2f}", f"{min(times):.2f}–{max(times):.2f}"]
        for key, form in (forms | {"leaves": "{:,.0f}"}).items():
            cells.append(form.format(found[key]) if key in found else "")
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--data", help="a folder that keeps the tables between runs")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="run only the races whose title has this text")
    parser.add_argument("--shrink", type=float, default=1, help="divide the tables' rows by this")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = Data(arguments.data or scratch, arguments.shrink)
        for suite in arguments.suites:
            for race in SUITES[suite](data):
                if arguments.only in race.title:
                    report(race, arguments.repeats)


if __name__ == "__main__":
    main()
