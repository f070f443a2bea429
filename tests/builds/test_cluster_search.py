"""`ort-bisect run --scheduler`, end to end. The search is for a crash, so that no timing decides a test."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from ort_builds.index.catalog import Catalog
from scratch_repo import eventually, is_gone, read_pid

pytestmark = pytest.mark.wheels

COMMITS, BROKEN, CULPRIT = 12, 8, 5
METADATA = "onnxruntime-1.21.0.dist-info"
PACKAGE = {
    "VERSION_NUMBER": "1.21.0",
    f"{METADATA}/METADATA": "Metadata-Version: 2.1\nName: onnxruntime\nVersion: 1.21.0\n",
    f"{METADATA}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    f"{METADATA}/RECORD": "",
}
BUILD = (
    'sh step && "$ORT_BISECT_PYTHON" -m zipfile '
    '-c "$ORT_BISECT_WHEEL_DIR/onnxruntime-1.21.0-py3-none-any.whl" onnxruntime*'
)


@pytest.fixture
def history(scratch, tmp_path):
    """The worker named `doomed` hangs in its first build, to be killed there."""
    step = f'[ "$WORKER" != doomed ] || {{ sleep 600 & echo $! > {tmp_path}/pid; wait; }}'
    return [
        scratch.commit(
            PACKAGE
            | {
                "step": "echo 'k.cc:1:1: error: no'; false" if number == BROKEN else step,
                "onnxruntime/__init__.py": f"__version__ = '1.21.0'\nworks = {number < CULPRIT}  # {number}\n",
            }
        )
        for number in range(COMMITS)
    ]


@pytest.fixture(autouse=True)
def offline(scratch_cache, monkeypatch):
    """With only what every environment needs at hand, ORT's optional dependencies are not installed each time."""
    catalog = Catalog(scratch_cache)
    for package, allowed in (("numpy", "<2" if sys.version_info < (3, 13) else ""), ("nvtx", "")):
        catalog.fetch(catalog.newest(package, SpecifierSet(allowed), sys.version_info[:2]))
    monkeypatch.setenv("UV_OFFLINE", "1")


def test_a_cluster_that_loses_a_worker_finds_the_serial_culprit(
    history, scratch, scratch_cache, new_dask_cluster, tmp_path
):
    def start(name, *options):
        command = [Path(sys.executable).with_name("ort-bisect"), "run", history[0], history[-1], "--json", *options]
        command += ["--repo", scratch.folder, "--db", tmp_path / f"{name}.db", "--device", "cpu", "--metric", "crash"]
        # Each name makes a recipe of its own, so that neither search finds the other's wheels.
        command += ["--python", sys.executable, "--build-command", f"{BUILD} # {name}"]
        command += ["--", "python", "-c", "import onnxruntime; assert onnxruntime.works"]
        environment = os.environ | {"ORT_BISECT_CACHE": str(scratch_cache.root)}
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def finish(process):
        try:
            printed, said = process.communicate(timeout=240)
        finally:
            process.kill()
        assert process.returncode == 0, said
        result = json.loads(printed)
        return result["verdict"], [(step["last_good"], step["first_bad"]) for step in result["steps"]], said

    serial = start("serial")
    cluster = new_dask_cluster(one={}, two={}, doomed={}, odd={"CXXFLAGS": "-O0"})
    expected = finish(serial)[:2]
    assert expected == ("culprit", [(history[CULPRIT - 1], history[CULPRIT])])

    with start("cluster", "--scheduler", cluster.address) as parallel:
        sleeper = read_pid(tmp_path / "pid")
        cluster.workers["doomed"].kill()
        *found, said = finish(parallel)
    assert tuple(found) == expected
    assert "worker odd" in said
    eventually(lambda: is_gone(sleeper))
