"""What counts as a result in a program's printed text."""

import pytest

from ort_harness.outputs.comparing import output_changes
from ort_harness.program.printed import as_outputs, holds_results


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("===== 1 passed in 9.12s ======", "===== 1 passed in 10.15s ====="),
        ("2027-01-02 15:00:01,123 ready on 1.20.0.", "2027-01-03 09:10:11,004 ready on 1.21.0."),
        ("12 ms, 3.5 it/s, 40 tokens/s", "9 ms, 14.25 it/s, 7 tokens/s"),
        ("{'elapsed': 0.5, 'latency_ms': 3.25} took 2.5", "{'elapsed': 0.7, 'latency_ms': 4.5} took 3.5"),
        ("-- /cache/a/bin/python3", "-- /cache/b/bin/python3"),
        ("<Session at 0x7f0011223344>", "<Session at 0x7f5566778899>"),
    ],
)
def test_clocks_and_versions_are_no_results(one, other):
    assert output_changes(as_outputs(one), as_outputs(other)) == []
    assert not holds_results(as_outputs(one))


@pytest.mark.parametrize("line", ["score {} in 0.12s", "[0.5 {}] samples", "{} sheep", "a = {} s = 2"])
def test_a_result_beside_them_still_counts(line):
    before, after = (as_outputs(line.format(value)) for value in (0.25, 0.75))
    assert holds_results(before) and any(change.beyond_rounding for change in output_changes(before, after))
