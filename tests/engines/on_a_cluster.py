"""Train with two executor processes, through a classic session and then through Spark Connect."""

import os
import sys
import time
from pathlib import Path

import duckdb
import pyspark
from pyspark.sql.connect.session import SparkSession as ConnectSession

from sqltree import CART
from tests.engines import servers
from tests.support import shape

ROWS = "SELECT id % 10 AS x, id % 7 AS z, id % 10 > 3 AND id % 7 > 1 AS y FROM {}"


def check(session):
    settings = session.conf.getAll
    frame = session.sql(ROWS.format("range(0, 700, 1, 4)"))
    model = CART().fit(frame, "y")
    expected = CART().fit(duckdb.sql(ROWS.format("range(700) AS r(id)")).df(), "y")
    assert shape(model) == shape(expected)
    scored = model.predict(frame)
    assert list(scored["prediction"]) == list(scored["y"])
    assert not session.sql("SHOW TABLES").collect()
    assert session.conf.getAll == settings


def main(home):
    # Executors write their logs under SPARK_HOME.
    for part in "bin", "jars", "python":
        (home / part).symlink_to(Path(pyspark.__path__[0], part))
    os.environ |= {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"}
    port = servers.free_port()
    settings = servers.QUICK_START | {
        "spark.executor.extraJavaOptions": servers.QUICK_START["spark.driver.extraJavaOptions"],
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": servers.LOOPBACK,
        "spark.connect.grpc.binding.port": str(port),
    }
    with servers.spark_session("local-cluster[2,1,1024]", settings) as classic:
        check(classic)
        context = classic.sparkContext._jsc
        assert context.sc().getExecutorIds().size() == 2
        assert not context.getPersistentRDDs()

        with ConnectSession.builder.remote(f"sc://{servers.LOOPBACK}:{port}").create() as remote:
            check(remote)
            for _ in range(10):  # the server frees what the client let go at its next collection
                classic._jvm.System.gc()
                time.sleep(1)
                if not context.getPersistentRDDs():
                    break
            assert not context.getPersistentRDDs()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
