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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Starting and using a server takes long."""
    for item in items:
        group = item.get_closest_marker("xdist_group")
        if group and group.args[0] not in ("duckdb", "sqlite"):
            item.add_marker(pytest.mark.slow)
