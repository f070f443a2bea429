"""`recorded/` holds 40 runs of each model in `data/regressions`, profiled by official wheels on one thread."""

import csv
import gzip
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import pytest

from ort_profiles.diff import diff, difference
from ort_profiles.findings import start_up
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.kinds import kind_of
from ort_profiles.importing import import_profile, open_profile
from ort_profiles.profiles import load_profile
from ort_profiles.records import ProfileContext, ProfileFile, StageProviders
from ort_profiles.store import Store
from ort_profiles.units import duration
from recordings import CPU, CPU_PROFILE, CUDA, DATA, NSIGHT_BAD, NSIGHT_GOOD, edited, event, node, session, write

RECORDED = Path(__file__).parent / "recorded"
KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"


@pytest.fixture
def read(tmp_path):
    return lambda path: open_profile(tmp_path / "no store", str(path))


@pytest.fixture
def model(tmp_path, read):
    return lambda *nodes, runs=12: read(write(tmp_path / "model.json", session([nodes] * runs)))


def summary(findings):
    return [(finding.kind, finding.subject) for finding in findings]


def test_the_1_14_regression_is_explained(cli):
    overlap, moved, blocking = cli.json("diff", NSIGHT_GOOD, NSIGHT_BAD)["findings"]
    assert [each["kind"] for each in (overlap, moved, blocking)] == ["lost-overlap", "default-stream", "default-stream"]
    assert overlap["figures"]["good_overlap"] == pytest.approx(0.824, abs=0.001)
    assert "from 82% to 0%" in overlap["text"]
    assert "Kernels are no slower" in overlap["text"]
    assert "Uploads in stage copy moved to the default stream" in moved["text"]
    assert "Streams became blocking" in blocking["text"]


def test_its_fix_is_explained_too(cli):
    overlap, moved, blocking = cli.json("diff", NSIGHT_BAD, NSIGHT_GOOD)["findings"]
    assert [each["kind"] for each in (overlap, moved, blocking)] == ["gained-overlap", *["off-default-stream"] * 2]
    assert "rose from 0% to 82%" in overlap["text"]
    assert overlap["figures"]["good_overlap"] == 0
    assert overlap["figures"]["cost_ns"] < 0
    assert "moved off the default stream (stream 7): 0% of their time is there, down from 100%" in moved["text"]


@pytest.mark.parametrize("stripped", [(True, True), (True, False)])
def test_it_is_explained_without_nvtx_ranges(read, tmp_path, stripped):
    scripts = ["DROP TABLE NVTX_EVENTS" if strip else "" for strip in stripped]
    good, bad = (
        read(edited(path, tmp_path / "p", sql)) for path, sql in zip((NSIGHT_GOOD, NSIGHT_BAD), scripts, strict=True)
    )
    assert [finding.subject for finding in diff(good, bad)] == ["upload", "uploads", "blocking streams"]


def test_ort_profiles_of_the_same_process_change_no_gpu_finding(cli):
    with Store.open(cli.db) as store:
        for export in (NSIGHT_GOOD, NSIGHT_BAD):
            stages = ("copy", "preprocess", "infer")
            files = [ProfileFile(DATA / f"ort-profiles/gpu-{export.stem}-{stage}.json", stage) for stage in stages]
            import_profile(store, export.stem, [*files, ProfileFile(export)])
        texts = [finding.text for finding in diff(load_profile(store, "1.13.1"), load_profile(store, "1.14.0"))]
    assert texts == [finding["text"] for finding in cli.json("diff", NSIGHT_GOOD, NSIGHT_BAD)["findings"]]


def test_launch_times_are_not_taken_for_slower_operators(cli):
    for release in ("1.13.1", "1.14.0"):
        cli("import", *DATA.glob(f"ort-profiles/gpu-{release}-*"), "--as", release)
    answer = cli.json("diff", "1.13.1", "1.14.0")
    assert [finding["kind"] for finding in answer["findings"]] == ["slower-overall"]
    assert "Nsight" in answer["notes"][0]


@pytest.mark.parametrize(
    ("work", "attention", "others", "is_named"),
    [
        ({"gemm": 50}, 600, 330, True),
        ({"gemm": 50}, 450, 450, False),
        ({"gemm": 500}, 600, 330, False),
        ({"gemm": 50, "MemcpyHostToDevice": 500}, 600, 330, False),
    ],
    ids=["one launch", "a slower process", "a busy GPU", "a long upload"],
)
def test_a_slower_launch_is_named_where_the_gpu_waits_for_work(read, tmp_path, work, attention, others, is_named):
    def profile(attention, others):
        nodes = [node("a", "Attention", attention, CUDA), *(node(name, name, others, CUDA) for name in ("Mul", "Add"))]
        events = session([nodes] * 12)
        runs = [each for each in events if each["name"] == "model_run"]
        kernels = [
            event("Kernel", name, run["ts"] + 5, work[name], thread=-1, stream="13") for run in runs for name in work
        ]
        return read(write(tmp_path / "model.json", events + kernels))

    (finding,) = diff(profile(300, 300), profile(attention, others), measured_ratio=1.25, measured_slowdown=150_000)
    assert finding.text.startswith("With profiling on, the whole went from") and "lost between them" in finding.text
    named = "Launching Attention slowed from 300 µs to 600 µs an item (2.00x), against 1.10x for the other operators."
    assert (named in finding.text, "Launching" in finding.text) == (is_named, is_named)


def test_an_operator_that_prepares_each_length_is_named(read, tmp_path):
    def profile(*attention):
        runs = [
            [node("a", "Attention", time), node("m", "MatMul", 9000 if at == 0 else 50)]
            for at, time in enumerate(attention)
        ]
        return read(write(tmp_path / "model.json", session(runs)))

    comparison = Comparison(profile(*[100] * 12), profile(100, 100, *[4000] * 3, *[100] * 7))
    assert "Attention, whose first calls went from 100 µs to 4 ms" in start_up.first_step_at_a_length(comparison)


def test_streams_that_only_became_blocking_are_reported(read, tmp_path):
    blocking = edited(NSIGHT_GOOD, tmp_path / "p", "UPDATE TARGET_INFO_CUDA_STREAM SET flag = 1 WHERE flag = 2")
    assert summary(diff(read(NSIGHT_GOOD), read(blocking))) == [("default-stream", "blocking streams")]


@pytest.mark.parametrize("new_name", [None, "sgemm_without_tensor_cores"])
def test_a_slower_or_replaced_kernel_is_not_lost_overlap(read, tmp_path, new_name):
    convolution = "SELECT id FROM StringIds WHERE value LIKE 'sm80%'"
    script = f"UPDATE {KERNELS} SET end = end + 2 * (end - start) WHERE shortName IN ({convolution});"
    if new_name:
        script += f"UPDATE StringIds SET value = '{new_name}' WHERE id IN ({convolution})"
    (finding,) = diff(read(NSIGHT_GOOD), read(edited(NSIGHT_GOOD, tmp_path / "p", script)))
    assert finding.kind == "slower-kernel"
    assert finding.subject.startswith(new_name or "sm80")
    assert finding.figures["bad_ns"] == pytest.approx(3 * finding.figures["good_ns"], rel=0.01)


def test_a_shorter_capture_of_the_same_thing_gives_no_finding(read, tmp_path):
    tables = (KERNELS, "CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_RUNTIME", "NVTX_EVENTS")
    short = edited(NSIGHT_GOOD, tmp_path / "p", ";".join(f"DELETE FROM {table} WHERE end > 1.3e8" for table in tables))
    assert diff(read(NSIGHT_GOOD), read(short)) == diff(read(short), read(NSIGHT_GOOD)) == []


@pytest.mark.parametrize(
    ("name", "good", "bad", "kind", "responsible"),
    [
        ("lrn", "1.20.1", "1.21.0", "slower-op", "LRN"),
        ("cnn_lrn", "1.20.1", "1.21.0", "slower-op", "LRN"),
        ("cnn_lrn_prelu", "1.20.1", "1.21.0", "slower-op", "LRN"),
        ("cnn_lrn_prelu", "1.26.0", "1.27.0", "slower-op", "PRelu"),
        ("layernorm", "1.26.0", "1.27.0", "slower-op", "LayerNormalization"),
        ("resize_nearest", "1.12.1", "1.13.1", "slower-op", "Resize"),
        ("resize_nearest", "1.13.1", "1.14.0", "slower-op", "Resize"),
        ("log", "1.15.1", "1.16.0", "slower-op", "Log"),
        ("conv_silu", "1.13.1", "1.14.0", "graph-changed", "QuickGelu"),
        ("clip_f16", "1.13.1", "1.14.0", "graph-changed", "Clip"),
    ],
)
def test_the_first_finding_names_what_is_responsible(read, name, good, bad, kind, responsible):
    first = difference(*(read(RECORDED / f"{name}-{release}.json.gz") for release in (good, bad))).findings[0]
    assert first.kind == kind
    assert responsible in (
        [first.subject] if kind == "slower-op" else first.figures["added"] + first.figures["removed"]
    )
    assert first.share > 0.5


def test_an_unchanged_model_gives_no_finding_across_releases(read):
    for good, bad in permutations(map(read, DATA.glob("ort-profiles/cpu-*")), 2):
        assert diff(good, bad) == []
        assert difference(good, bad).comparable


def test_the_fastest_and_slowest_of_sixty_fresh_processes_give_no_finding(read, tmp_path):
    processes = {}
    with gzip.open(DATA / "noise.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            processes.setdefault(row["model"], {}).setdefault(row["process"], []).append(int(row["ns"]) // 1000)
    for times in processes.values():
        ordered = sorted(times.values(), key=lambda runs: sorted(runs)[len(runs) // 2])
        sessions = (session([node("n", "Op", dur)] for dur in runs) for runs in (ordered[0], ordered[-1]))
        assert diff(*(read(write(tmp_path / "p.json", events)) for events in sessions)) == []


def test_samples_decide_whether_a_small_or_lone_change_counts(model):
    good, slightly, much = (model(node("c", "Conv", dur), node("r", "Relu", 50)) for dur in (1000, 1150, 2000))
    assert diff(good, slightly) == diff(good, much, measured_ratio=1.0) == []
    assert summary(diff(good, slightly, measured_ratio=1.13)) == [("slower-op", "Conv")]


def test_a_small_operator_must_slow_much_more(model):
    good, twice, ninefold = (model(node("c", "Conv", 1000), node("r", "Relu", dur)) for dur in (40, 95, 360))
    assert diff(good, twice) == []
    assert summary(diff(good, ninefold)) == [("slower-op", "Relu")]


def test_operators_match_across_renaming_and_length_and_rank_by_share(model):
    good = model(node("a", "Conv", 1000), node("b", "Pad", 100), node("c", "Relu", 100), runs=40)
    bad = model(node("fused a", "Conv", 1600), node("b_1", "Pad", 1000), node("c", "Relu", 100), runs=5)
    assert [(each.subject, each.share) for each in diff(good, bad)] == [("Pad", 0.6), ("Conv", 0.4)]


def test_one_slower_node_among_many_of_its_type_is_found(model):
    nodes = [node(f"conv{number}", "Conv", 100) for number in range(20)]
    (finding,) = diff(model(*nodes), model(*nodes[1:], node("conv0", "Conv", 400)))
    assert finding.figures["node"] == "conv0"


def stretched(profile, factor):
    timings = profile.timings.copy()
    timings["ts"] *= factor
    timings["dur"] *= factor
    return replace(profile, timings=timings)


@pytest.mark.parametrize("path", [CPU_PROFILE, DATA / "ort-profiles/gpu-1.14.0-infer.json", NSIGHT_GOOD])
@pytest.mark.parametrize("factor", [2, 3])
def test_a_profile_with_every_time_stretched_is_slower(read, path, factor):
    profile = read(path)
    slower, faster = difference(profile, stretched(profile, factor)), difference(stretched(profile, factor), profile)
    assert slower.findings
    assert slower.bad_ns == pytest.approx(factor * slower.good_ns)
    assert f"({factor}.00x)" in slower.summary
    assert [(kind_of(each).name, each.subject) for each in faster.findings] == summary(slower.findings)
    assert all(each.kind.startswith("faster") and not each.advice for each in faster.findings)


def test_operators_that_slowed_alike_are_said_to(model):
    good = model(node("c", "Conv", 1000), node("g", "Gemm", 1000))
    (finding,) = diff(good, stretched(good, 2))
    assert "All operators together went from 2 ms to 4 ms an item (2.00x), which is most of it" in finding.text
    assert diff(good, stretched(good, 2), measured_ratio=1.0) == []


def test_kernels_that_come_in_bursts_beside_the_ranges_are_compared(read, tmp_path):
    script = f"UPDATE {KERNELS} SET correlationId = -1; DELETE FROM {KERNELS} WHERE start / 10000000 % 4"
    bursts = read(edited(NSIGHT_GOOD, tmp_path / "p", script))
    assert diff(bursts, stretched(bursts, 3))[0].kind == "slower-kernel"


def test_unrelated_profiles_cannot_be_compared(read, tmp_path):
    renamed = read(edited(NSIGHT_GOOD, tmp_path / "p", "DROP TABLE NVTX_EVENTS; UPDATE StringIds SET value = id"))
    cpu, nsight, other_model = map(read, [CPU_PROFILE, NSIGHT_GOOD, RECORDED / "layernorm-1.26.0.json.gz"])
    for good, bad in [(cpu, nsight), (cpu, other_model), (nsight, renamed)]:
        answer = difference(good, bad)
        assert (answer.comparable, answer.findings) == (False, [])
        assert answer.summary.startswith("Cannot compare")
        assert f"{duration(answer.good_ns)} and {duration(answer.bad_ns)}" in answer.summary


def test_nameless_parallel_nodes_that_now_take_turns_are_no_new_nodes(read):
    good, bad = (read(RECORDED / f"parallel_branches-{release}.json.gz") for release in ("1.13.1", "1.14.0"))
    assert summary(difference(good, bad).findings) == [("lost-overlap", "node")]


def test_nameless_nodes_are_counted_by_their_calls(model):
    (finding,) = diff(model(*[node("", "Add", 100)] * 3), model(*(node(f"a{n}", "Add", 100) for n in range(5))))
    assert "gained 2 Add" in finding.text


def test_a_finding_that_exceeds_the_slowdown_is_not_called_all_of_it(model):
    good, bad = (model(node("a", "Mod", one), node("b", "Add", other)) for one, other in ((1000, 6500), (19300, 1000)))
    assert diff(good, bad)[0].text.endswith("adds 18.3 ms an item, more than the 12.8 ms that an item slowed.")


def test_a_loop_is_not_blamed_for_its_body(read, tmp_path):
    def looping(dur):
        events = []
        for start in range(0, 100_000, 10_000):
            events += [node("body", "Exp", dur) | {"ts": start + 5 + turn * (dur + 2)} for turn in range(3)]
            events += [node("loop", "Loop", 3 * dur + 20) | {"ts": start + 1}]
            events += [event("Session", "model_run", start, 3 * dur + 30)]
        return read(write(tmp_path / "p.json", events))

    assert summary(diff(looping(100), looping(900))) == [("slower-op", "Exp")]


def test_nodes_left_on_the_cpu_are_reported_with_their_copies(model):
    conv = node("a", "Conv", 30, CUDA)
    copies = node("out", "MemcpyToHost", 200, CUDA), node("in", "MemcpyFromHost", 200, CUDA)
    fallback, graph = diff(model(conv, node("b", "MatMul", 30, CUDA)), model(conv, *copies, node("b", "QGemm", 900)))
    assert (fallback.kind, fallback.figures["nodes"], fallback.figures["added_copies"]) == (
        "provider-fallback",
        {"QGemm": 1},
        2,
    )
    assert (set(graph.figures["added"]), graph.figures["removed"]) == (
        {"QGemm", "MemcpyToHost", "MemcpyFromHost"},
        ["MatMul"],
    )


@pytest.mark.parametrize("knows_providers", [True, False])
def test_a_session_that_fell_back_leads(model, knows_providers):
    good, bad = model(node("a", "FusedConv", 30, CUDA)), model(node("a", "Conv", 9000), node("b", "ReorderOutput", 500))
    if knows_providers:
        bad = replace(bad, context=ProfileContext("1.19.0", providers={"model": StageProviders([CUDA, CPU], [CPU])}))
    assert summary(diff(good, bad))[0] == ("provider-fallback", CUDA)
    assert [finding.kind for finding in diff(good, bad)].count("provider-fallback") == 1


def test_a_thread_count_is_read_from_bare_profiles(read):
    findings = diff(read(RECORDED / "convnet-1.20.1-two-threads.json.gz"), read(RECORDED / "convnet-1.20.1.json.gz"))
    assert (findings[0].kind, findings[0].text) == (
        "changed-setting",
        "The number of intra-op threads changed from 2 to 1.",
    )


def test_a_changed_default_is_a_finding_and_a_new_option_is_none(model):
    profile, option = model(node("a", "Conv", 100)), f"{CUDA}.cudnn_conv_use_max_workspace"
    good = replace(profile, context=ProfileContext("old", {f"model.{option}": "0"}))
    bad = replace(profile, context=ProfileContext("new", {f"model.{option}": "1", f"model.{CUDA}.use_tf32": "1"}))
    assert summary(diff(good, bad)) == [("changed-setting", option)]


def test_two_models_compare_though_their_stages_have_other_names(cli, tmp_path):
    with Store.open(cli.db) as store:
        for stage, dur, threads in (("float", 100, "0"), ("int8", 900, "1")):
            file = ProfileFile(write(tmp_path / stage, session([[node("n", "Conv", dur)]] * 9)), stage)
            import_profile(
                store, stage, [file], context=ProfileContext("1.23.2", {f"{stage}.intra_op_num_threads": threads})
            )
        findings = diff(load_profile(store, "float"), load_profile(store, "int8"))
    assert summary(findings) == [("changed-setting", "intra_op_num_threads"), ("slower-op", "Conv")]


def test_stages_that_take_turns_on_the_cpu_are_lost_overlap(cli, tmp_path):
    with Store.open(cli.db) as store:
        for name, offset, gap in (("together", 0, 10), ("in turn", 1010, 1020)):
            events = [session([[node("n", "Conv", 1000)]] * 20, start, gap) for start in (0, offset)]
            files = [ProfileFile(write(tmp_path / stage, e), stage, 0) for stage, e in zip("ab", events, strict=True)]
            import_profile(store, name, files)
        good, bad = load_profile(store, "together"), load_profile(store, "in turn")
    assert summary(diff(good, bad)) == [("lost-overlap", "stage")]
    assert summary(diff(good, replace(bad, one_clock=False))) == [("slower-overall", "item")]


@pytest.mark.parametrize("overhead", [450, 700])
def test_a_profiler_that_costs_the_older_release_more_does_not_inflate_a_finding(model, overhead):
    good = model(node("a", "LRN", 200), event("Node", "a_fence_after", 0, overhead))
    (finding,) = diff(good, model(node("a", "LRN", 700)), measured_ratio=3.5, measured_slowdown=500_000)
    assert finding.text.endswith("With profiling off, that adds 500 µs an item, all of the slowdown.")
