"""Throwaway servers that listen on the loopback address alone. The benchmark uses them too."""

import os
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"
USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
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


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex((LOOPBACK, port))


def at_port(url, port):
    return url.replace(f":{urlsplit(url).port}/", f":{port}/")


@contextmanager
def _folder(**files):
    with TemporaryDirectory(prefix="sqltree-server-") as folder:
        for name, content in files.items():
            Path(folder, name).write_text(content)
        if USER:
            for path in folder, *Path(folder).iterdir():
                shutil.chown(path, USER)
        yield folder


@contextmanager
def _process(command, folder, is_ready, user=None):
    log = Path(folder, "output")
    with log.open("w") as out:
        process = subprocess.Popen(command, cwd=folder, user=user, stdout=out, stderr=out)
    try:
        wait_until(lambda: process.poll() is not None or is_ready(), 300)
        assert process.poll() is None, log.read_text()[-3000:]
        yield
    finally:
        process.kill()
        process.wait()


def _run(folder, program, *arguments):
    command = [postgres_programs() / program, "-D", "data", *arguments]
    done = subprocess.run(command, user=USER, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@contextmanager
def _started(folder):
    port = free_port()
    options = f"-h {LOOPBACK} -p {port} -k '' -c fsync=off"
    _run(folder, "pg_ctl", "start", "--wait", "--log=log", "-o", options)
    try:
        yield port
    finally:
        _run(folder, "pg_ctl", "stop", "--wait", "--mode=immediate")


@contextmanager
def postgres_server():
    """The URL of a new server's superuser. Its collation is not code point order."""
    password = secrets.token_hex(12)
    with _folder(password=password) as folder:
        _run(
            folder, "initdb", "--username=owner", "--pwfile=password", "--auth=scram-sha-256",
            "--no-sync", "--encoding=UTF8", "--locale=C", "--locale-provider=icu",
            "--icu-locale=en-US",
        )  # fmt: skip
        with _started(folder) as port:
            yield f"postgresql://owner:{password}@{LOOPBACK}:{port}/postgres"


@contextmanager
def hot_standby(url):
    """The same URL, on a server that streams from that one."""
    with _folder() as folder:
        _run(folder, "pg_basebackup", "-d", url, "-R", "--no-sync", "--checkpoint=fast")
        with _started(folder) as port:
            yield at_port(url, port)


def pgbouncer_program():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def pgbouncer(url):
    """The same URL, through a pooler that gives each transaction another session if it can."""
    server, port = urlsplit(url), free_port()
    settings = f"""[databases]
postgres = host={LOOPBACK} port={server.port}
[pgbouncer]
listen_addr = {LOOPBACK}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
server_round_robin = 1
"""
    with _folder(settings=settings, users=f'"{server.username}" "{server.password}"\n') as folder:
        command = [pgbouncer_program(), "settings"]
        with _process(command, folder, lambda: is_listening(port), USER):
            yield at_port(url, port)


def trino_environment():
    """Where conda-forge's trino-server is installed: SQLTREE_TRINO, or by the PATH. Else None."""
    program = shutil.which("trino-server")
    found = os.environ.get("SQLTREE_TRINO") or (program and Path(program).parent.parent)
    return found and Path(found)


@contextmanager
def trino_server(java_options=("-XX:TieredStopAtLevel=1",)):
    """The URL of a catalog in memory. The server's limits are the default ones."""
    home, port = trino_environment() / "opt" / "trino-server", free_port()
    settings = f"""coordinator=true
node.environment=test
node.bind-ip={LOOPBACK}
node.internal-address={LOOPBACK}
http-server.http.port={port}
http-server.log.enabled=false
discovery.uri=http://{LOOPBACK}:{port}
memory.heap-headroom-per-node=512MB
"""
    with _folder(settings=settings) as folder:
        catalog, plugins = Path(folder, "etc", "catalog"), Path(folder, "plugin")
        catalog.mkdir(parents=True)
        (catalog / "memory.properties").write_text(
            "connector.name=memory\nmemory.max-data-per-node=1GB\n"
        )
        plugins.mkdir()  # loading all fifty would take a minute
        (plugins / "memory").symlink_to(home / "plugin" / "memory")
        command = [
            trino_environment() / "bin" / "java", "-Xmx3G", *java_options, "-Dconfig=settings",
            "-Djdk.attach.allowAttachSelf=true", "-cp", f"{home}/lib/*",
            "io.trino.server.TrinoServer",
        ]  # fmt: skip
        log = Path(folder, "output")
        with _process(command, folder, lambda: "SERVER STARTED" in log.read_text()):
            yield f"trino://tester@{LOOPBACK}:{port}/memory/default"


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
