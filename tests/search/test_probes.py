import numpy as np
import pytest

from ort_bisect.search import Line, Observations
from ort_bisect.search.model import BUILD_COST
from ort_bisect.search.probes import best_cuts


@pytest.mark.parametrize(("suspect", "weight", "built"), [(20, 0.3, 21), (80, 0.3, 80), (20, 0.03, 49)])
def test_the_first_suspect_or_its_parent_is_built_first_where_that_is_cheapest(suspect, weight, built):
    weights = np.full(100, (1 - weight) / 99)
    weights[suspect] = weight
    line = Line(weights, np.full(101, BUILD_COST), min_effect=0.05)
    assert best_cuts(line, Observations(), (0, 100), 1) == [built]
