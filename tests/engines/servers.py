"""Throwaway servers that listen on the loopback address alone. The benchmark uses them too."""

import os
import secrets
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

LOOPBACK = "127.0.0.1"
# For short runs on small tables, where Java's optimising compiler costs more than it saves.
QUICK_START = {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def postgres_programs():
    """The folder of the newest PostgreSQL that Debian's packages installed, or None."""
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in found), key=lambda p: float(p.parent.name), default=None)


@contextmanager
def postgres_server():
    """The URL of a new server's superuser. Its collation is not code point order."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with TemporaryDirectory(prefix="sqltree-postgres-") as folder:

        def run(program, *arguments):
            command = [postgres_programs() / program, "-D", "data", *arguments]
            done = subprocess.run(command, user=user, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr

        password, port = secrets.token_hex(12), free_port()
        Path(folder, "password").write_text(password)
        if user:
            for path in folder, Path(folder, "password"):
                shutil.chown(path, user)
        run(
            "initdb", "--username=owner", "--pwfile=password", "--auth=scram-sha-256", "--no-sync",
            "--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US",
        )  # fmt: skip
        options = f"-h {LOOPBACK} -p {port} -k '' -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            yield f"postgresql://owner:{password}@{LOOPBACK}:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


@contextmanager
def spark_session(master="local[2]", settings=()):
    """A classic session, whose files are all in a temporary folder."""
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = LOOPBACK
    with TemporaryDirectory(prefix="sqltree-spark-") as folder:
        defaults = {
            "spark.driver.host": LOOPBACK,
            "spark.driver.bindAddress": LOOPBACK,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
            "spark.local.dir": f"{folder}/local",
            "spark.sql.warehouse.dir": f"{folder}/warehouse",
            "spark.sql.artifact.isolation.enabled": "false",
        }
        builder = SparkSession.builder.master(master).config(map=defaults | dict(settings))
        session = builder.getOrCreate()
        try:
            yield session
        finally:
            session.stop()
