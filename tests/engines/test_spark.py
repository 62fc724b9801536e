"""What is Spark's own: data frames, plans, caches, executors and Connect."""

import os
import re
import signal
import subprocess
import sys
import threading
import time

import pytest

from sqltree import CART, SqltreeError
from sqltree.engines import connect
from sqltree.prepare.layout import Rows, packed_layout
from sqltree.prepare.target import Classes
from sqltree.sqlkit.build import sql
from sqltree.trees.growth import lookups
from sqltree.trees.growth.counts import NodeRange
from sqltree.trees.growth.packed_counts import by_look_up
from tests.support import ROOT

pytestmark = pytest.mark.xdist_group("spark")


def test_a_data_frame_brings_its_session_and_keeps_its_cache(spark):
    frame = spark.con.range(100).selectExpr("id % 10 AS x", "id % 10 > 3 AS y").cache()
    frame.count()
    model = CART().fit(frame, "y")
    scored = model.predict(frame)
    assert list(scored["prediction"]) == list(scored["y"])
    assert frame.storageLevel.useMemory
    frame.unpersist(blocking=True)
    with pytest.raises(SqltreeError, match="a SELECT or a Spark DataFrame"):
        model.predict(scored, con=spark.con)
    with pytest.raises(SqltreeError, match="not DataFrame"):
        model.predict("t", con=frame)


def test_plans_and_caches_do_not_grow_and_only_aggregates_come_back(spark):
    context, kept = spark.con.sparkContext._jsc, []
    frame = spark.con.range(700).selectExpr("id % 7 AS x", "POWER(9, id % 7) + 0.5 AS y")
    model = CART(prune=False, task="regression").fit(
        frame, "y", plans=True, on_query=lambda _: kept.append(len(context.getPersistentRDDs()))
    )
    plans = [
        len(query.plan.splitlines()) for query in model.queries if "send each" in query.purpose
    ]
    assert len(plans) >= 5
    assert max(plans) <= plans[0] + 1
    assert max(kept) <= 4
    assert max(q.rows for q in model.queries if not q.sql.startswith("CACHE")) < 20


@pytest.mark.parametrize("n_words", [1, 4, 16, 40])
def test_java_can_compile_the_counting_of_any_width(spark, n_words):
    layout = packed_layout([63] * 10 * n_words)
    numbers = ["id / 2 AS weight", "id / 2 AS share", *(f"id AS {word}" for word in layout.words)]
    frame = spark.con.range(9).selectExpr("INT(id) AS node", "SMALLINT(id) AS target", *numbers)
    with connect(spark.con) as engine:
        table = engine.stabilise(source := engine.open(frame), source.columns).relation
        engine.expect_packed_rows()
        engine._tune(
            {"spark.sql.codegen.wholeStage": True, "spark.sql.codegen.factoryMode": "FALLBACK"}
        )
        rows = Rows(table, layout, Classes((1.0, 1.0)), weighted=True, shared=True)
        rows = lookups.routed(rows, [], padded=True)
        scan = by_look_up(rows, NodeRange(0, 1, 9, True), engine.pack_bits)
        [(code,)] = engine.execute(f"EXPLAIN CODEGEN {engine.translate(scan.query)}")
    assert 500 < max(map(int, re.findall(r"maxMethodCodeSize:(\d+)", code))) < 8000


@pytest.fixture
def stump(spark):
    spark.con.range(10).selectExpr("id AS x", "id % 2 AS part").createOrReplaceTempView("t")
    yield CART().fit("SELECT range AS x, range > 4 AS y FROM range(10)", "y")
    spark.rows("DROP TABLE IF EXISTS default.scored")


def test_a_replaced_table_keeps_what_was_set_on_it(spark, stump):
    spark.rows(
        """CREATE TABLE scored (x BIGINT COMMENT 'a (count)', part BIGINT) USING orc
        COMMENT 'Monthly' TBLPROPERTIES ('team' = 'sales')"""
    )
    stump.predict("t", con=spark.con, into="spark_catalog.default.scored", replace=True)
    assert spark.rows("SELECT COUNT(*) FROM scored WHERE prediction") == [(5,)]
    [(definition,)] = spark.rows("SHOW CREATE TABLE scored")
    for kept in "a (count)", "USING orc", "Monthly", "'team' = 'sales'":
        assert kept in definition


def test_a_partitioned_table_is_not_replaced(spark, stump):
    spark.rows("CREATE TABLE scored USING parquet PARTITIONED BY (part) AS SELECT * FROM t")
    with pytest.raises(SqltreeError, match="partitioned"):
        stump.predict("t", con=spark.con, into="scored", replace=True)
    assert len(spark.rows("SELECT x, part FROM scored")) == 10


@pytest.mark.parametrize("step", ["Write the scored", "Move the old"])
def test_a_failure_while_replacing_changes_nothing(spark, stump, step):
    def fail(query):
        if query.purpose.startswith(step):
            raise KeyboardInterrupt

    spark.rows("CREATE TABLE scored AS SELECT 7 AS old")
    with pytest.raises(KeyboardInterrupt), connect(spark.con, on_query=fail) as engine:
        engine.create("scored", sql("SELECT 8 AS new"), view=False, replace=True)
    assert spark.rows("SELECT old FROM scored") == [(7,)]


def test_a_view_is_replaced_and_a_temporary_one_is_spared(spark, stump):
    with pytest.raises(SqltreeError, match="temporary"):
        stump.predict("t", con=spark.con, into="T", replace=True)
    assert len(spark.rows("SELECT * FROM t")) == 10
    spark.rows("CREATE VIEW live TBLPROPERTIES ('team' = 'sales') AS SELECT 1 AS old")
    stump.predict("SELECT 9 AS x", con=spark.con, into="live", view=True, replace=True)
    assert spark.rows("SELECT * FROM live") == [(9, True)]
    assert ("team", "sales") in spark.rows("SHOW TBLPROPERTIES live")
    spark.rows("DROP VIEW live")


@pytest.mark.full
def test_a_collation_is_counted_as_it_is_scored(spark):
    n_values = 100
    town = f"IF(id DIV {n_values} % 2 = 0, 'town', 'TOWN') || id % {n_values}"
    frame = spark.con.range(n_values * 20).selectExpr(
        f"({town}) COLLATE UTF8_LCASE AS town", f"id % {n_values} % 3 = 0 AS y"
    )
    model = CART(max_depth=1).fit(frame, "y")
    [feature] = model.fitted.features
    assert (feature.missing, feature.categories) == (0, n_values)
    assert model.evaluate(frame).accuracy == 1


def test_a_cut_is_the_same_instant_whatever_timestamp_means(spark):
    rows = "SELECT {} AS seen, id >= 17 AS y FROM range(40) AS r(id)"
    expected = CART().fit(rows.format("TO_TIMESTAMP(id * 600)"), "y", features=["seen"])
    spark.con.conf.set("spark.sql.timestampType", "TIMESTAMP_NTZ")
    try:
        source = rows.format("TIMESTAMP_SECONDS(id * 600)")
        model = CART(max_bins=50).fit(source, "y", con=spark.con, features=["seen"])
        for each in model, expected:
            scored = each.predict(source, con=spark.con)
            assert list(scored["prediction"]) == list(scored["y"])
    finally:
        spark.con.conf.unset("spark.sql.timestampType")


def test_speed_settings_may_be_refused(spark, monkeypatch):
    from pyspark.errors import AnalysisException

    def refusing(method):
        def refuse(conf, key, *values):
            if "codegen" in key or "adaptive" in key:
                raise AnalysisException(f"Configuration {key} is not available.")
            return method(conf, key, *values)

        return refuse

    kind = type(spark.con.conf)
    for method in "set", "unset":
        monkeypatch.setattr(kind, method, refusing(getattr(kind, method)))
    model = CART().fit("SELECT id % 10 AS x, id % 10 > 3 AS y FROM range(50)", "y", con=spark.con)
    assert len(model.nodes()) == 3


def test_the_connect_only_package_needs_no_py4j(spark_installed):
    # pyspark-client has no py4j, and none of the modules of pyspark that import it.
    code = """import sys, pyspark.errors
sys.modules.update({"py4j": None, "py4j.protocol": None})
import sqltree.engines.spark.engine"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_ctrl_c_cancels_the_job(spark):
    tracker = spark.con.sparkContext.statusTracker()

    def busy():
        """Whether a job has been running for longer than a small statement's would."""
        before = set(tracker.getActiveJobsIds())
        time.sleep(0.5)
        return before & set(tracker.getActiveJobsIds())

    def press():
        while not busy():
            pass
        os.kill(os.getpid(), signal.SIGINT)

    endless = spark.con.range(10**15).where("HASH(id) = 1 AND id % 1000 = 1")
    spark.con.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        CART().fit(endless.selectExpr("id AS x", "id > 5 AS y"), "y")
    for _ in range(600):
        if not tracker.getActiveJobsIds():
            break
        time.sleep(0.05)
    assert not tracker.getActiveJobsIds()


@pytest.mark.full
def test_separate_executors_through_classic_and_connect(spark_installed, tmp_path):
    # A process has one Spark context, so this one gets its own.
    command = [sys.executable, "-m", "tests.engines.on_a_cluster", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr[-5000:]
