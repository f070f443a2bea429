"""`run` and `plan` over real git histories."""

import zipfile

import pytest

from models import PRINTS_SPEED, REGRESSIONS, ROUGHLY, brief_workload, gaps
from scratch_repo import snapshot


def test_two_releases_are_bisected_to_the_commit_across_their_branches(product, history):
    history.add("fast", "fast")
    history.release("1.20.1", "fast", "fast")
    *_, parent, culprit = history.add("broken", "fast", "slow")
    history.add("slow")
    history.release("1.21.0", "slow")
    before = snapshot(history.folder)
    result = product.json(
        "run", "v1.20.1", "v1.21.0", "-w", brief_workload(product.folder, "lrn"), *ROUGHLY, *history.options
    )
    assert (result["verdict"], gaps(result)) == ("culprit", [(parent, culprit)])
    assert result["steps"][0]["interval"][0] > 2
    assert result["findings"][0]["subject"] == "LRN"
    assert result["builds"] == len(history.built()) <= 8
    assert snapshot(history.folder) == before


def test_a_squashed_cherry_pick_names_its_pull_requests(product, history):
    history.add("fast")
    history.release("1.20.1", "fast")
    (parent,) = history.add("fast")
    (pick,) = history.release("1.21.0", "slow", message="Cherry-pick round 1 (#90)\n\n* One (#71)\n* [b]Two (#72)")
    printed = product("run", "1.20.1", "1.21.0", *history.options, *PRINTS_SPEED).stdout
    assert printed.startswith(f"With commit {pick[:10]}")
    assert f"from {parent} to {pick}" in printed
    assert "#71, #72" in printed


def test_a_slowdown_only_in_the_official_wheels_convicts_nobody(product, history):
    history.add("fast")
    history.release("1.20.1", "fast")
    history.add(*["fast"] * 2)
    history.release("1.21.0", "fast")
    result = product.json("run", "1.20.1", "1.21.0", *history.options, *PRINTS_SPEED)
    assert (result["verdict"], gaps(result), result["steps"][0]["stop"]) == (
        "range",
        [("1.20.1", "1.21.0")],
        "only-in-wheels",
    )
    assert "only in the official" in result["steps"][0]["note"]


def test_a_culprit_among_broken_commits_gives_the_exact_range(product, history):
    commits = history.add("fast", "fast", "fast", "broken", "broken", "slow", "slow")
    result = product.json("run", commits[0], "main", *history.options, *PRINTS_SPEED)
    assert (result["verdict"], gaps(result)) == ("range", [(commits[2], commits[5])])
    assert "one of 3 commits" in result["steps"][0]["note"]


def test_a_budget_gives_a_range_and_the_same_command_goes_on(product, history):
    commits = history.add(*["fast"] * 6, *["slow"] * 3)
    arguments = ["run", commits[0], commits[-1], *history.options, "--max-builds", "3", *PRINTS_SPEED]
    first = product.json(*arguments)
    ((older, newer),) = gaps(first)
    assert (first["verdict"], first["builds"]) == ("range", 3)
    assert 0 < commits.index(older) < 6 <= commits.index(newer)
    second, third = product.json(*arguments), product.json(*arguments)
    assert gaps(second) == gaps(third) == [(commits[5], commits[6])]
    assert (third["builds"], len(history.built())) == (0, len(set(history.built())))
    assert third["processes"] > 0


def test_prebuilt_wheels_are_placed_by_their_commits_and_save_builds(product, history):
    history.add("fast")
    history.release("1.20.1", "fast")
    commits = history.add(*["fast"] * 21, *["slow"] * 11)
    history.release("1.21.0", "slow")
    for number, place in enumerate((22, 8, 20)):
        wheel = history.wheels["slow" if place > 20 else "fast"]
        nightly = product.folder / wheel.name.replace("-cp310", f"-{number + 1}-cp310", 1)
        info = next(name for name in zipfile.ZipFile(wheel).namelist() if name.endswith("/METADATA")).split("/")[0]
        with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(nightly, "w") as target:
            target.writestr("onnxruntime/capi/onnxruntime_pybind11_state.txt", f"git-commit-id={commits[place][:8]},")
            for name in ("METADATA", "WHEEL"):
                target.writestr(f"{info}/{name}", source.read(f"{info}/{name}"))
            target.writestr(f"{info}/RECORD", "")
    result = product.json("run", "1.20.1", "1.21.0", "--wheels", product.folder, *history.options, *PRINTS_SPEED)
    assert (gaps(result), result["builds"]) == ([(commits[20], commits[21])], 2)


def test_a_release_and_a_commit_can_be_the_ends(product, history):
    history.add("fast")
    history.release("1.20.1", "fast")
    commits = history.add("fast", "slow", "slow")
    assert gaps(product.json("run", "1.20.1", "main", *history.options, *PRINTS_SPEED)) == [tuple(commits[:2])]


@pytest.mark.parametrize(
    ("command", "release", "tag_speed", "has_step"),
    [("run", "1.21.0", "fast", True), ("compare", "1.20.1", "slow", False)],
)
def test_a_commit_is_judged_against_the_release_built_alike(product, history, command, release, tag_speed, has_step):
    (tag,) = history.add(tag_speed)
    history.release(release)
    (commit,) = history.add("slow")
    result = product.json(command, release, "main", *history.options, "--fail-on=speed", *PRINTS_SPEED, status=(0, 1))
    assert gaps(result) == [(tag, commit)] * has_step


def test_an_end_that_does_not_build_is_an_error(product, history):
    commits = history.add("fast", "slow", "broken")
    assert "does not build" in product("run", commits[0], "main", *history.options, *PRINTS_SPEED, status=4).stderr


def test_compare_builds_a_proposed_fix(product, history):
    history.add("fast")
    history.release("1.20.1")
    history.add("fast", message="Mend it (#77)")
    result = product.json("compare", "1.20.1", "1.21.0", "pr/77", *history.options, *PRINTS_SPEED, status=1)
    assert (gaps(result), result["builds"]) == ([("1.20.1", "1.21.0")], 2)
    assert [each["ratio"] for each in result["candidates"]] == pytest.approx([1, 1.5, 1, 1])


def test_plan_weighs_commits_and_builds_nothing(product, history):
    history.add("fast")
    (undone,) = history.release("1.20.1", "fast")
    docs = history.commit({"docs/a.md": "text"})
    (code,) = history.release("1.21.0", "slow")
    plan = product.json("plan", "1.20.1", "1.21.0", "--device", "cpu", *history.options)
    weights = {each["commit"]: each["weight"] for each in plan["commits"]}
    assert (plan["releases"], list(weights)) == (["1.20.1", "1.21.0"], [undone, docs, code])
    assert 0 < weights[docs] < weights[code] / 5
    assert history.built() == []
    assert "Expect" in product("plan", "1.20.1", "1.21.0", "--device", "cpu", *history.options).stdout


def test_a_budget_that_ends_on_the_old_release_branch_blames_nothing_there(product, history):
    history.add("slow")
    history.release("1.20.1", "fast", message="Mend it (#5)")
    history.add(*["slow"] * 8)
    before = history.add("fast", message="Mend it (#5)") + history.add("fast")
    after = history.add("slow") + history.release("1.21.0", "slow")
    result = product.json("run", "1.20.1", "1.21.0", "--max-builds", 3, *history.options, *PRINTS_SPEED)
    ((older, newer),) = gaps(result)
    assert result["verdict"] == "range"
    assert older in ["1.20.1", *before]
    assert newer in ["1.21.0", *after]


def test_a_repository_that_cannot_be_opened_still_gives_the_release_range(product):
    result = product.json("run", "1.20.1", "1.21.0", "--python=3.10", "--repo", "nowhere", *PRINTS_SPEED)
    assert gaps(result) == [("1.20.1", "1.21.0")]
    assert "nowhere is neither a folder nor a URL" in " ".join(result["notes"])


def test_compare_judges_a_commits_outputs(product, history):
    history.add("fast")
    history.release("1.20.1")
    history.add("slow")
    options = ["-w", REGRESSIONS / "maxpool_ceil.onnx", "--metric=output", "--device=cpu", *history.options]
    assert product.json("compare", "1.20.1", "main", *options, status=1)["findings"][0]["kind"] == "output-changed"
