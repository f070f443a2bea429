import pytest

from ort_common.system import IS_WINDOWS
from ort_profiles.errors import BadData
from ort_profiles.query import run_query
from ort_profiles.store import Store

NUMBERS = "WITH t(i, x) AS (VALUES (1, 1), (2, 4), (3, NULL), (4, 6), (5, 11)) "


@pytest.fixture
def ask(tmp_path):
    with Store.open(tmp_path / ("a store#.db" if IS_WINDOWS else "a store?#.db")) as store:
        yield lambda query: run_query(store, NUMBERS + query).rows


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        (
            "SELECT median(x), percentile(x, 25), percentile_cont(x, 0.25), percentile_disc(x, 0.5) FROM t",
            [(5, 3.25, 3.25, 4)],
        ),
        ("SELECT median(x) FROM t WHERE i > 9; -- no row", [(None,)]),
        (
            "SELECT median(x) OVER (ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM t",
            [(None,), (1,), (2.5,), (4,), (6,)],
        ),
        ("SELECT count(*) FROM t WHERE \"text\" = 'text'", [(5,)]),
    ],
)
def test_percentiles_are_sqlites_own(ask, query, rows):
    assert ask(query) == rows


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT percentile_cont(x, 99) FROM t", "between 0.0 and 1.0"),
        ("SELECT median('slow')", "not numeric"),
        ("SELECT 1; SELECT 2", "more than one query"),
        ("SELECT ?", "The query failed"),
    ],
)
def test_a_wrong_query_says_why(ask, query, words):
    with pytest.raises(BadData, match=words):
        ask(query)
