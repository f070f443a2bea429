"""Build on one machine and measure on another. Two caches stand for the two machines."""

import shlex

from models import PRINTS_SPEED, gaps


def test_a_search_asks_for_builds_until_it_has_its_culprit(product, history, tmp_path):
    history.add("fast")
    history.release("1.20.1")
    commits = history.add("broken", "fast", "slow", "slow")
    history.release("1.21.0")
    search = ["1.20.1", "1.21.0", "--max-builds", "0"]
    (product.folder / "builds").mkdir()
    for _ in range(4):
        result = product.json("run", *search, "--wheels", "builds", *history.options, *PRINTS_SPEED)
        if result["verdict"] == "culprit":
            break
        (advice,) = [note for note in result["notes"] if "ort-bisect build" in note]
        command = shlex.split(advice.partition(": ort-bisect ")[2])
        product(*command, "--repo", history.folder, status=(0, 4), ORT_BISECT_CACHE=str(tmp_path / "builder"))
    assert gaps(result) == [(commits[1], commits[2])] and result["verdict"] == "culprit"
    assert result["builds"] == 0 and len(history.built()) == len(set(history.built()))

    # With no way to build, and nothing said of how they were built.
    pair = [commits[1], commits[2], "--wheels", "builds", "--repo", history.folder, *PRINTS_SPEED]
    assert product.json("compare", *pair, status=1, CXX="none")["verdict"] == "regression"


def test_a_commit_that_does_not_build_is_reported_and_the_rest_are_packed(product, history):
    sound, broken = history.add("fast", "broken")
    built = product.json("build", sound, broken, "--out", "new/folder", "--device", "cpu", *history.options, status=4)
    assert [(each["commit"], bool(each["wheel"])) for each in built["builds"]] == [(sound, True), (broken, False)]
    assert len(list((product.folder / "new/folder").iterdir())) == 2


def test_a_gpu_build_without_a_gpu_asks_for_the_architecture(product, history):
    (commit,) = history.add("fast")
    arguments = ["build", commit, "--out", "builds", "--repo", history.folder, "--python", "3.10"]
    assert "compute_cap" in product(*arguments, "--gpu-arch", "H100", status=2).stderr
    assert "--gpu-arch is for a GPU" in product(*arguments, "--gpu-arch", "90", "--device", "cpu", status=2).stderr
