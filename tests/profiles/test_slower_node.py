"""A finding names the node that slowed."""

import pytest

from ort_profiles.diff import diff
from ort_profiles.importing import open_profile
from recordings import node, session, write


def gemm(name, microseconds, dtype="float", width=192):
    event = node(name, "Gemm", microseconds)
    return event | {"args": event["args"] | {"input_type_shape": [{dtype: [1, width]}]}}


@pytest.fixture
def finding(tmp_path):
    def of(before, after, **measured):
        others = [gemm(f"fc{number}", 30) for number in (1, 2, 3)]
        files = (
            write(tmp_path / f"{side}.json", session([[first, *others]] * 12))
            for side, first in enumerate([before, after])
        )
        return diff(*(open_profile(tmp_path / "no store", str(file)) for file in files), **measured)[0]

    return of


def test_a_node_that_runs_in_another_type_is_named_alone(finding):
    text = finding(gemm("fc0", 30), gemm("fc0", 1800, "float16")).text
    assert "node fc0 on float16[1,192]. It now runs in float16, where it ran in float." in text


def test_a_profile_that_a_busy_machine_stretched_gives_the_times_that_the_samples_allow(finding):
    figures = finding(gemm("fc0", 1000), gemm("fc0", 40_000), measured_ratio=4, measured_slowdown=3.3e6).figures
    assert (figures["good_ns"], figures["bad_ns"]) == pytest.approx((1e6, 4.4e6), rel=0.02)


def test_a_speed_up_names_the_types_in_their_order(finding):
    assert (
        "It now runs in float, where it ran in float16." in finding(gemm("fc0", 1800, "float16"), gemm("fc0", 30)).text
    )


@pytest.mark.parametrize("slow", [gemm("fused", 1800), gemm("fc0", 1800, width=4096)], ids=["renamed", "resized"])
def test_a_node_without_a_counterpart_is_named_before_those_that_did_not_slow(finding, slow):
    assert f"{finding(gemm('fc0', 30), slow).figures['node']}_kernel_time" == slow["name"]
