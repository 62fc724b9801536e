"""A slip in a call gets one short message."""

import pandas as pd
import pytest

from sqltree import CART, SqltreeError


@pytest.mark.parametrize(
    ("keyword", "advice"),
    [("weigth", "Did you mean 'weight'"), ("max_depth", r"CART\(max_depth=…\)")],
)
def test_an_unknown_keyword_of_fit(shop, keyword, advice):
    with pytest.raises(SqltreeError, match=advice):
        CART().fit("weather", "play", con=shop, **{keyword: 1})


def test_explain_of_a_row(shop):
    model = CART().fit("weather", "play", con=shop)
    rows = pd.DataFrame({"outlook": ["private"]})
    for row in rows, rows.iloc[0], {"outlook": "private"}:
        with pytest.raises(SqltreeError, match="a node's number") as caught:
            model.explain(row)
        assert "private" not in str(caught.value)
