"""A star join is read where it is. Other queries are copied, so that a fit sees one set of rows."""

import pytest

from sqltree import CART
from sqltree.engines.duckdb import joins
from tests.support import shape

STAR = "FROM sales JOIN shops USING (shop)"


@pytest.fixture(autouse=True)
def tables(con, monkeypatch):
    monkeypatch.setattr(joins, "FEWEST_ROWS", 100)
    con.execute(f"""
        CREATE TABLE shops AS SELECT i AS shop, 'r' || i % 3 AS region FROM range(9) r(i);
        CREATE TABLE sales AS SELECT i % 9 AS shop, i % 7 AS x, i % 7 + i % 3 > 4 AS y
        FROM range(300) r(i); CREATE VIEW star AS {STAR}; CREATE MACRO dice() AS random()""")


def fit(con, source):
    model = CART(max_depth=2).fit(source, "y", con=con)
    return model, any("snapshot" in query.purpose for query in model.queries)


@pytest.mark.parametrize(
    "source",
    ["star", "SELECT x * 2 AS x, region, y FROM sales LEFT JOIN shops USING (shop) -- it's"],
)
def test_a_star_join_gives_its_copys_tree(con, source):
    con.execute(f"CREATE TABLE copied AS {source if ' ' in source else 'FROM star'}")
    model, copied = fit(con, source)
    assert not copied
    assert shape(model) == shape(fit(con, "copied")[0])


@pytest.mark.parametrize(
    "source",
    [
        f"SELECT y, 1 + dice() AS x {STAR}",
        f"{STAR} LIMIT 50",
        f"{STAR} USING SAMPLE 50",
        "FROM sales TABLESAMPLE 100% (system) JOIN shops USING (shop)",
        "SELECT x, y FROM sales JOIN shops ON sales.shop = shops.shop AND random() < 0.5",
        "SELECT a.* FROM sales AS a JOIN sales AS b USING (shop, x)",
        "FROM sales JOIN range(9) r(shop) USING (shop)",
    ],
)
def test_other_queries_are_copied(con, source):
    assert fit(con, source)[1]
