"""Programs made from parts, as simulated reports, through the real matching, coverage and verdict."""

import random
import zlib
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest

from ort_bisect.candidates.candidate import Needs
from ort_bisect.commands.checking import checked
from ort_bisect.explain.explainer import Explainer
from ort_bisect.measure.workload import Workload
from ort_bisect.verdict.of_comparison import comparison_result
from ort_bisect.verdict.outcome import Outcome
from ort_harness.outputs.calls import Call, InputSummary, NotedCall, ProgramCalls, StageCalls
from ort_harness.outputs.noted import inputs_lost
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement
from ort_harness.program.outputs import session_outputs
from ort_harness.program.printed import as_outputs
from ort_harness.runner.common.selection import Selection

PARTS = (
    "threads",
    "pool",
    "zero warm-up",
    "random warm-up",
    "random calls",
    "random scalars",
    "one of two inputs",
    "timed loop",
    "caught error",
    "random error",
    "unwatched child",
    "chained",
    "feedback",
    "rounding",
    "clock",
)
SEEDED = {
    "threads",
    "pool",
    "zero warm-up",
    "random warm-up",
    "caught error",
    "chained",
    "feedback",
    "rounding",
    "clock",
}
"""A program of only these parts leaves no doubt."""
CHANGES = ("values", "one value", "later values", "raises", "drops calls", "fails to load")
STAND_INS = {"falls back on zeros": np.zeros_like, "other inputs": np.flip}
FIRST_CALLS, MOST_CALLS = 4, 16


@dataclass
class Run:
    """One process of a program."""

    parts: frozenset[str]
    change: str | None
    is_newer: bool
    dice: np.random.Generator

    def __post_init__(self):
        self.calls, self.raised = {"first": [], "later": []}, {}

    def call(self, stage, x, *, is_watched=True, is_wrong=False):
        # The later model jumps where its input crosses a threshold, so other inputs give quite other results.
        y = np.float32(np.tanh(x) + x if stage == "first" or x.size > 1 else np.floor(x * 1e3))
        if "rounding" in self.parts and self.is_newer and x.size > 1:
            y *= np.float32(1 + 3e-7)
        if is_wrong or (self.change == {"first": "values", "later": "later values"}[stage] and x.size > 1):
            y *= np.float32(1.5)
        if is_watched:
            unread = Call(InputSummary(0, is_whole=False), [np.zeros(0)], {"y": y})
            self.calls[stage].append(
                unread if "unread inputs" in self.parts else Call(summary(x), [x.astype(np.float64)], {"y": y})
            )
        return y

    def request(self, number, x):
        is_watched = "unwatched child" not in self.parts or number == 0
        if number % 2 and self.change in ("raises", "drops calls"):
            if self.change == "raises" and is_watched:
                self.raised[summary(x).digest] = "Invalid rank"
            return
        if number >= 8 and self.change == "stops early":
            return
        if number >= 8 and self.change in STAND_INS:
            x = STAND_INS[self.change](x)
        y = self.call("first", x, is_watched=is_watched, is_wrong=self.change == "one value" and number == 5)
        if self.change != "fails to load":
            for _ in range(3 if "feedback" in self.parts else 1):
                y = self.call("later", y if self.parts & {"chained", "feedback"} else x, is_watched=is_watched)

    def play(self, count):
        parts, dice = self.parts, self.dice
        if "zero warm-up" in parts:
            self.call("first", np.zeros(8, np.float32))
        if "random warm-up" in parts:
            self.call("first", dice.random(8, np.float32))
        for _ in range(12 if "random scalars" in parts else 0):
            self.call("later", dice.random(1, np.float32))
        if "caught error" in parts or ("random error" in parts and dice.random() < 0.5):
            self.raised[0] = "a malformed request"
        count += dice.integers(1, 4) if "timed loop" in parts else 0
        offset = 1000 * dice.integers(2) if "one of two inputs" in parts else 0
        for _ in range(dice.integers(1, 50) if "timed warm-up" in parts else 0):
            self.call("later", self.call("first", np.ones(8, np.float32)))
        for number in dice.permutation(count) if parts & {"threads", "pool"} else range(count):
            source = dice if "random calls" in parts else np.random.default_rng(number + offset)
            self.request(number, source.random(8, np.float32))

    def measurement(self):
        workers = 3 if "pool" in self.parts else 1
        stages = {
            name: StageCalls(
                len(calls),
                kept([each for at in range(workers) for each in kept(calls[at::workers])]),
                noted=[
                    NotedCall(each.inputs.digest, 0, np.log2(1 + each.outputs["y"].sum()))
                    for each in calls
                    if each.inputs.is_whole
                ],
            )
            for name, calls in self.calls.items()
        }
        stages["first"] = replace(stages["first"], raised=self.raised)
        if self.change == "fails to load":
            stages["later"] = StageCalls(load_error="No such operator")
        calls = ProgramCalls(stages, has_unwatched_process="unwatched child" in self.parts)
        text = (
            f"ORT 1.{int(self.is_newer)}.0: 1 passed in 0.1{int(self.is_newer)}s" if "clock" in self.parts else "done"
        )
        times = dict.fromkeys(("load", "first", "p50", "p90", "p99"), 1)
        return Measurement(
            {"time": 2e6}, dict.fromkeys(stages, times), outputs=session_outputs(calls) | as_outputs(text), calls=calls
        )


def summary(x):
    return InputSummary(zlib.crc32(x.tobytes()), x.size, is_constant=not x.any())


def kept(calls):
    selection, dropped = Selection(FIRST_CALLS, np.inf, MOST_CALLS, np.inf), set()
    for place, call in enumerate(calls):
        priority = 64 * np.log2(1 + call.sketch[0].sum()) % 1
        dropped.update(selection.add((priority, call.inputs.digest), 1, str(place)))
    return [call for place, call in enumerate(calls) if str(place) not in dropped]


@pytest.fixture
def verdict(world):
    def of_program(parts, change=None, *, count=10, seed=0, metric="output"):
        def process(plan, is_newer):
            run = Run(frozenset(parts), change if is_newer else None, is_newer, dice)
            run.play(count)
            return run.measurement()

        dice = np.random.default_rng(seed)
        world.workload = Workload(Plan("simulated", command=["app"]), Needs())
        trials = world.releases(partial(process, is_newer=False), partial(process, is_newer=True))
        world.start(trials, metric=metric)
        explainer = Explainer(world.sampler, None, None)
        changes = explainer.conclude(world.searcher.compare(world.goal, trials), most_profiled=0)
        result = comparison_result(checked(changes, world.searcher, explainer), world.log)
        return Outcome(**vars(result), run=1, metric=metric, device="cpu", machine={}, settings={})

    return of_program


@pytest.mark.parametrize("seed", range(60))
def test_a_changed_program_never_passes_and_an_unchanged_one_never_fails(verdict, seed):
    choose = random.Random(seed)
    parts = set(choose.sample(sorted(SEEDED) if seed % 3 == 0 else PARTS, choose.randint(1, 4)))
    change = choose.choice(CHANGES)
    play = partial(verdict, parts, count=choose.choice([6, 40]), seed=seed, metric=choose.choice(["time", "output"]))
    statuses = play().exit_status, play(change).exit_status
    if parts <= SEEDED:
        # A call that was not kept can only be doubted.
        assert statuses == (0, 1) or (statuses, change) == ((0, 3), "one value"), (parts, change)
    assert statuses[0] in (0, 3) and statuses[1] in (1, 3), (parts, change)


@pytest.mark.parametrize(
    ("parts", "line"),
    [
        ({"random warm-up"}, "the same in 20 of 21 calls"),
        ({"random calls"}, "in stage 'first', only 0 of 10 calls had the same inputs"),
        ({"zero warm-up", "unwatched child"}, "loaded ONNX Runtime and could not be watched"),
    ],
)
def test_the_line_says_what_was_covered(verdict, parts, line):
    assert line in verdict(parts).check_results[3].text


def test_calls_that_agree_do_not_vouch_for_others_whose_inputs_could_not_be_read(verdict):
    assert verdict({"unread inputs"}, count=FIRST_CALLS).exit_status == 0
    assert "results differ" in verdict({"unread inputs", "zero warm-up"}, "values", count=2).check_results[3].text
    assert "only the first calls" in verdict({"unread inputs"}, "one value").check_results[3].text


def test_a_warm_up_of_zeros_earns_no_pass(verdict):
    outcome = verdict({"zero warm-up", "random calls"}, count=1)
    assert outcome.exit_status == 3


@pytest.mark.parametrize("metric", ["time", "output"])
@pytest.mark.parametrize(("change", "error"), [("raises", "Invalid rank"), ("fails to load", "No such operator")])
def test_a_caught_error_is_shown_even_in_a_timed_loop(verdict, change, error, metric):
    outcome = verdict({"timed loop"}, change, metric=metric)
    assert outcome.exit_status == 1 and error in outcome.findings[0].text


@pytest.mark.parametrize("metric", ["time", "output"])
def test_the_last_inputs_are_missed_although_the_number_of_calls_varies(verdict, metric):
    assert verdict({"timed warm-up"}, metric=metric).exit_status == 0
    assert verdict({"timed warm-up"}, "stops early", metric=metric).exit_status == 3


@pytest.mark.parametrize("change", STAND_INS)
@pytest.mark.parametrize("parts", [set(), {"random warm-up"}])
def test_as_many_calls_with_other_inputs_do_not_make_up_for_missing_ones(verdict, parts, change):
    assert verdict(parts, change).exit_status == 3


def test_repeats_of_one_input_do_not_make_up_for_inputs_that_are_missing():
    old, new = (StageCalls(4, noted=[NotedCall(each, 0, 0) for each in side]) for side in ([1, 1, 2, 3], [1, 1, 1, 1]))
    assert inputs_lost(old, new, comes_by_chance=lambda digest: False) == 2


def test_a_warm_up_earns_no_pass_where_all_other_calls_raise(verdict):
    assert "The others raise" in verdict({"zero warm-up", "caught error"}, count=0).check_results[3].text


def test_a_change_that_later_processes_cannot_confirm_earns_no_pass(verdict):
    assert all(verdict({"one of two inputs"}, "values", seed=seed).exit_status for seed in range(40))


def test_the_same_calls_are_kept_in_any_order():
    calls = [Call(summary(x), [x], {}) for x in np.random.default_rng(0).random((200, 8))]
    one, other = (set(kept(order)) for order in (calls, calls[::-1]))
    assert len(one & other) == MOST_CALLS
