"""What `compare` says first, and what it fails a job on."""

import pytest

from models import REGRESSIONS
from ort_bisect.verdict.one_table import as_texts
from ort_bisect.verdict.wording import workload_name
from ort_harness.plan import Plan
from ort_profiles.records import CandidateLevel, ComparedFigures, Row


def test_a_job_can_fail_on_speed_alone_while_the_verdict_leads_with_the_outputs(product):
    options = ["-w", REGRESSIONS / "maxpool_ceil.onnx", "--python=3.10", "--min-effect=900", "--no-remedies"]
    result = product.json("compare", "1.20.1", "1.21.0", *options, "--fail-on", "speed", status=0)
    assert (result["verdict"], result["checks"]) == ("regression", {"speed": "none", "outputs": "regression"})
    assert result["summary"].startswith("1.21.0 gives other outputs for maxpool_ceil.onnx than 1.20.1. 1.21.0 runs")
    assert product.json("list")["runs"][0]["workload"] == "maxpool_ceil.onnx"
    refused = product("compare", "1.20.1", "1.21.0", "--metric=output", "--fail-on=speed", status=2)
    assert "measures no speed" in refused.stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python -u /srv/app.py --model m.onnx", "app.py"),
        ("python -m pytest tests/test_speed.py", "pytest"),
        ("bash -e ./load.sh", "load.sh"),
        ("./target/release/detector --token secret", "detector"),
        ("python3.12 -c pass", "the program"),
    ],
)
def test_a_program_is_called_after_its_script(command, name):
    assert workload_name(Plan("command", command=command.split())) == name


def test_several_candidates_share_one_table_in_the_order_given():
    comparisons = [
        ComparedFigures("1.0", name, [Row("end to end", "ns", 1e6, ratio * 1e6, ratio, None)])
        for name, ratio in (("1.3", 3), ("1.1", 2), ("1.2", 1))
    ]
    (table,) = as_texts(comparisons, [CandidateLevel(f"1.{minor}", "release") for minor in range(4)])
    assert [row[1:4] for row in table[1:]] == [
        ["1.0", "1 ms", ""],
        ["1.1", "2 ms", "2.00"],
        ["1.2", "1 ms", "1.00"],
        ["1.3", "3 ms", "3.00"],
    ]
