from collections import defaultdict

import duckdb
import pytest
from hypothesis import HealthCheck, settings

from tests import support

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def con():
    with duckdb.connect() as connection:
        yield connection


@pytest.fixture
def shop(con):
    """A connection with the tables `weather` and `customers`."""
    support.load_fixtures(con)
    return con


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every case of every test")


def left_out(items):
    """The tests marked `full`, and the cases that a test's `sample` does not take."""
    cases = defaultdict(list)
    for item in items:
        if sample := item.get_closest_marker("sample"):
            cases[item.function, *sample.args].append(item)
    unsampled = {
        item
        for (_, size), own in cases.items()
        for item in set(own) - {own[(2 * i + 1) * len(own) // (2 * size)] for i in range(size)}
    }
    return unsampled | {item for item in items if item.get_closest_marker("full")}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    is_named = config.getoption("-k") or any("::" in argument for argument in config.args)
    if not (config.getoption("--full") or is_named):
        unwanted = left_out(items)
        config.hook.pytest_deselected(items=list(unwanted))
        items[:] = [item for item in items if item not in unwanted]
    for item in items:
        group = item.get_closest_marker("xdist_group")
        if group and group.args[0] not in ("duckdb", "sqlite"):  # a server takes long
            item.add_marker(pytest.mark.slow)
