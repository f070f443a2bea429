"""Profiles of changing shapes, several callers and sessions made anew; speed-ups; and when advice is given."""

import random
from dataclasses import replace

import pytest

from ort_profiles.diff import diff, difference
from ort_profiles.importers import ort_json
from ort_profiles.importing import import_profile
from ort_profiles.profiles import load_profile
from ort_profiles.records import ProfileContext, ProfileFile, StageProviders
from ort_profiles.slices import Kind
from ort_profiles.store import Store
from recordings import CPU, CUDA, event, node, session, write


@pytest.fixture
def profile(tmp_path):
    def of(*sessions):
        paths = [write(tmp_path / f"{number}.json", events) for number, events in enumerate(sessions)]
        with Store.temporary() as store:
            files = [ProfileFile(path, "model", warmup_runs=0) for path in paths]
            return load_profile(store, import_profile(store, "p", files))

    return of


def summary(findings):
    return [(finding.kind, finding.subject) for finding in findings]


def sized(sizes, factor=1):
    def mod(size):
        timed = node("m", "Mod", 10 + factor * size)
        return timed | {"args": timed["args"] | {"input_type_shape": [{"float": [size]}]}}

    return session([mod(size)] for size in sizes)


def test_a_rare_long_input_is_compared_with_its_like(profile):
    sizes = [1] * 9 + [5000]
    good, bad = profile(sized(sizes * 5)), profile(sized(sizes[3:] + sizes * 2, factor=2))
    (finding,) = diff(good, bad)
    assert (finding.subject, finding.figures["inputs"]) == ("Mod", "float[5000]")
    assert finding.figures["bad_ns"] / finding.figures["good_ns"] == pytest.approx(2, rel=0.02)


def test_another_mix_of_the_same_shapes_is_no_change(profile):
    mostly_short, mostly_long = profile(sized([100, 100, 100, 900] * 5)), profile(sized([900, 900, 900, 100] * 5))
    answer = difference(mostly_short, mostly_long)
    assert (answer.findings, answer.good_ns) == ([], answer.bad_ns)


def test_shapes_that_never_repeat_are_compared_as_a_whole(profile):
    sizes = random.Random(0).sample(range(100, 5000), 200)
    good = profile(sized(sizes[:100]))
    assert diff(good, profile(sized(sizes[100:]))) == []
    assert summary(diff(good, profile(sized(sizes[100:], factor=2)))) == [("slower-op", "Mod")]


def test_items_without_their_like_count_where_they_take_the_time(profile):
    good, bad = profile(sized([16, 16, 16, 5000] * 10)), profile(sized([16, 16, 16, 15000] * 10))
    assert summary(diff(good, bad)) == [("slower-op", "Mod")]


def test_larger_inputs_are_said_to_be_other_inputs(profile):
    (finding,) = diff(profile(sized([100] * 10)), profile(sized([800] * 10)))
    assert "on float[800]. Before, its inputs were others: float[100]." in finding.text


def test_endless_new_shapes_do_not_make_endless_labels(profile, monkeypatch):
    monkeypatch.setattr(ort_json, "MOST_LABELS", 10)
    growing = profile(sized(range(100)))
    assert (len(growing.labels), len(growing.select(Kind.NODE))) == (11, 100)


def called(callers, dur, *, in_turn=False):
    gap = callers * (dur + 10) - dur if in_turn else 10
    return [
        each | {"tid": caller}
        for caller in range(callers)
        for each in session([[node("c", "Conv", dur)]] * 10, caller * (dur + 10 if in_turn else 7), gap)
    ]


def test_callers_share_the_clock(profile):
    answer = difference(profile(called(4, 1000)), profile(called(4, 2000)))
    assert summary(answer.findings) == [("slower-op", "Conv")]
    assert (answer.good_ns, answer.findings[0].figures["good_ns"]) == pytest.approx((250e3, 250e3), rel=0.02)
    assert answer.findings[0].share == pytest.approx(1, abs=0.02)


def test_callers_that_take_turns_are_no_slower_operator(profile):
    together, in_turn = profile(called(4, 1000)), profile(called(4, 1000, in_turn=True))
    assert summary(diff(together, in_turn)) == [("lost-overlap", "caller")]
    assert summary(diff(in_turn, together)) == [("gained-overlap", "caller")]


def test_branches_that_left_their_threads_are_found_though_a_busy_machine_hid_their_overlap(profile):
    def branches(threads, waiting):
        nodes = [node(name, "Atan", 1000) | {"tid": thread} for name, thread in zip("ab", threads, strict=True)]
        return profile(session([[*nodes, event("Session", "waiting", 0, waiting)]] * 10))

    (finding,) = diff(branches((2, 3), 10), branches((2, 2), 3000))
    assert (finding.kind, finding.subject) == ("lost-overlap", "node")
    assert "threads went from 2 to 1" in finding.text


def test_a_programs_stages_count_by_their_calls(tmp_path):
    def program(detecting, reading):
        runs = {"detect": detecting, "read": reading}
        files = [
            ProfileFile(write(tmp_path / stage, session([[node("n", stage, dur)]] * 9)), stage)
            for stage, dur in runs.items()
        ]
        with Store.temporary() as store:
            context = ProfileContext(calls={"detect": 1, "read": 19})
            return load_profile(store, import_profile(store, "p", files, context=context))

    findings = diff(program(10_000, 1000), program(30_000, 4000))
    assert [(each.subject, round(each.share, 2)) for each in findings] == [("read", 0.74), ("detect", 0.26)]


def test_a_provider_that_both_sides_lack_is_said_once(model):
    context = ProfileContext(providers={"model": StageProviders([CUDA, CPU], [CPU])})
    (finding,) = diff(*[replace(model(Conv=100), context=context)] * 2)
    assert finding.text == f"Both sides asked for {CUDA} but ran model on {CPU}."


def test_sessions_made_anew_are_one_stage_whose_loading_counts(profile):
    def reloaded(load):
        runs = session([[node("c", "Conv", 1000)]] * 4, load + 1)
        return profile(
            *([event("Session", "session_initialization", number, load - number), *runs] for number in range(5))
        )

    good, bad = reloaded(2000), reloaded(10_000)
    assert (good.stages, good.select(Kind.RUN)["item"].tolist()) == (["model"], list(range(20)))
    (finding,) = diff(good, bad)
    assert (finding.kind, finding.figures["cost_ns"]) == ("slower-load", pytest.approx(2e6, rel=0.01))


@pytest.fixture
def model(profile):
    return lambda **times: profile(session([[node(name, name, dur) for name, dur in times.items()]] * 12))


def test_a_speed_up_leads_with_what_won_the_time(model):
    before, after = model(Conv=50_000, LeakyRelu=20_000, Pad=100), model(Conv=50_000, LeakyRelu=2000, Pad=3000)
    gain, loss = diff(before, after)
    assert summary([gain, loss]) == [("faster-op", "LeakyRelu"), ("slower-op", "Pad")]
    assert gain.text.startswith("LeakyRelu sped up from 20 ms to 2 ms an item (0.10x)")
    assert (gain.figures["good_ns"], gain.figures["bad_ns"], gain.advice, loss.advice) == (20e6, 2e6, "", "")
    assert diff(before, after, measured_ratio=1.0) == []


def test_a_fusion_that_won_time_is_told_once_and_forwards(model):
    (finding,) = diff(model(Sigmoid=900, Mul=900), model(QuickGelu=600))
    assert (finding.figures["added"], finding.subject) == (["QuickGelu"], "QuickGelu for Sigmoid, Mul")
    assert "saves 1.2 ms an item" in finding.text


def test_a_measured_change_that_is_spread_thin_names_its_largest_parts(model):
    good, bad = model(Conv=4000, Add=3000, Mul=3000, Pad=100), model(Conv=4390, Add=3300, Mul=3300, Pad=100)
    (finding,) = diff(good, bad, measured_ratio=1.15)
    assert "The largest parts: Conv (390 µs), Mul (300 µs), Add (300 µs)." in finding.text


def test_a_changed_graph_has_advice_only_where_it_costs_time_and_was_not_asked_for(model):
    good, alike, slower = model(Sigmoid=900, Mul=900), model(QuickGelu=1790), model(QuickGelu=4000)
    assert "shrink" in diff(good, slower)[0].advice
    assert diff(good, alike)[0].advice == diff(good, slower, measured_ratio=1.0)[0].advice == ""
    lowered = replace(slower, context=ProfileContext(settings={"model.graph_optimization_level": "ORT_DISABLE_ALL"}))
    assert diff(good, lowered)[0].advice == ""
