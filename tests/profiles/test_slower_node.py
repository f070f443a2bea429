"""A finding names the node that slowed."""

import pytest

from ort_profiles.diff import diff
from ort_profiles.importing import import_profile, open_profile
from ort_profiles.profiles import load_profile
from ort_profiles.records import ProfileContext, ProfileFile
from ort_profiles.store import Store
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


@pytest.mark.parametrize(("calls", "slowdown"), [({}, 3e6), ({"a": 12, "b": 12}, 1.5e6)], ids=["pipeline", "program"])
def test_so_does_one_of_several_stages(tmp_path, calls, slowdown):
    def profile(store, microseconds):
        files = [
            ProfileFile(write(tmp_path / f"{stage}.json", session([[gemm("fc0", time)]] * 12)), stage)
            for stage, time in (("a", microseconds), ("b", 30))
        ]
        return load_profile(store, import_profile(store, str(microseconds), files, context=ProfileContext(calls=calls)))

    with Store.temporary() as store:
        found = diff(profile(store, 1000), profile(store, 22_000), measured_ratio=4, measured_slowdown=slowdown)[0]
    assert found.figures["bad_ns"] / found.figures["good_ns"] == pytest.approx(4, rel=0.02)


def test_a_speed_up_names_the_types_in_their_order(finding):
    assert (
        "It now runs in float, where it ran in float16." in finding(gemm("fc0", 1800, "float16"), gemm("fc0", 30)).text
    )


@pytest.mark.parametrize("slow", [gemm("fused", 1800), gemm("fc0", 1800, width=4096)], ids=["renamed", "resized"])
def test_a_node_without_a_counterpart_is_named_before_those_that_did_not_slow(finding, slow):
    assert f"{finding(gemm('fc0', 30), slow).figures['node']}_kernel_time" == slow["name"]
