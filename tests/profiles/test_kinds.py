"""What the kinds of finding declare."""

from pathlib import Path

import pytest

from ort_common.sentences import NOTHING, named
from ort_profiles.findings.kind import Cause
from ort_profiles.findings.kinds import KINDS, as_gain, is_gain, is_loss, kind_of, pointer_of
from ort_profiles.records import Finding

FIGURES = {"op_type": "Conv", "added": ["Relu"], "option": "use_tf32", "between_ns": 5}


@pytest.mark.parametrize("kind", dict.fromkeys(KINDS), ids=lambda kind: kind.name)
def test_a_kind_is_documented_and_its_gain_points_where_its_loss_does(kind):
    loss = Finding(kind.name, named("arena"), NOTHING, figures=FIGURES)
    gain = as_gain(loss)
    assert kind_of(loss) is kind_of(gain) is kind
    assert pointer_of(loss) == pointer_of(gain)
    assert (pointer_of(loss) is None) == (kind.name == "built-differently")
    assert is_loss(loss) == is_gain(gain) == bool(kind.gain)
    documented = (Path(__file__).parents[2] / "docs/findings.md").read_text()
    assert all(finding.kind in documented for finding in (loss, gain))


def test_a_stored_kind_that_was_dropped_points_at_nothing():
    finding = Finding("slower-moon", named("Conv"), NOTHING, figures=FIGURES)
    assert (pointer_of(finding), kind_of(finding).cause) == (None, Cause.OTHER)


def test_forged_figures_name_nothing():
    finding = Finding("graph-changed", NOTHING, NOTHING, figures={"added": 7, "removed": [None, {}]})
    assert (pointer_of(finding).added, pointer_of(finding).removed) == ([], [])
