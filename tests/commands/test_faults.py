"""What can happen to a search that runs unattended."""

import os
import shlex
import signal
import subprocess

import pytest

from models import LOADS_ORT, gaps
from scratch_repo import eventually, is_gone, read_pid

PAIR = ["1.20.1", "1.21.0", "--device", "cpu", "--python", "3.10", "--figure", r"(\d+)"]
IS_NEW = '[ -d "$VIRTUAL_ENV"/lib/python3.10/site-packages/onnxruntime-1.21.0.dist-info ]'
SPEED = f"{LOADS_ORT}; {IS_NEW} && echo 150 || echo 100"


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_search_keeps_its_samples_and_leaves_no_process(product, stop, status):
    script = f"echo >> runs; if [ $(wc -l < runs) = 4 ]; then sleep 600 & echo $! > pid; wait; fi; {SPEED}"
    arguments = ["run", *PAIR, "--releases-only", "--", "sh", "-c", script]
    (product.folder / "tmp").mkdir()
    process = product.start(*arguments, TMPDIR=str(product.folder / "tmp"))
    sleeper = read_pid(product.folder / "pid")
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    eventually(lambda: is_gone(sleeper))
    assert stop == signal.SIGKILL or not list((product.folder / "tmp").glob("ort-bisect-*"))
    assert product.json("sql", "SELECT count(*) AS n FROM sample") == [{"n": 3}]
    assert gaps(product.json(*arguments)) == [("1.20.1", "1.21.0")]


def test_a_search_killed_in_a_build_resumes_without_building_twice(product, history):
    commits = history.add(*["fast"] * 5, *["slow"] * 4)
    pid, log = (shlex.quote(str(path)) for path in (product.folder / "pid", history.log))
    options = list(history.options)
    options[3] = (
        f"if [ ! -e {pid} -a $(cat {log} | wc -l) = 3 ]; then sleep 600 & echo $! > {pid}; wait; fi; {options[3]}"
    )
    arguments = ["run", commits[0], commits[-1], *options, *PAIR[2:], "--", "sh", "-c", SPEED]
    process = product.start(*arguments)
    compiler = read_pid(product.folder / "pid")
    process.kill()
    process.communicate()
    eventually(lambda: is_gone(compiler))
    assert gaps(product.json(*arguments)) == [(commits[4], commits[5])]
    assert len(history.built()) == len(set(history.built()))


def test_two_searches_share_a_store_and_never_time_at_once(product):
    script = f"mkdir timing || touch overlapped; sleep 0.05; rmdir timing; {SPEED}"
    searches = [product.start("run", *PAIR, "--releases-only", "--", "sh", "-c", script) for _ in range(2)]
    assert all(search.communicate()[0].startswith("1.21.0 runs the program") for search in searches)
    assert not (product.folder / "overlapped").exists()
    assert product.json("sql", "SELECT count(*) AS n FROM run WHERE verdict = 'range'") == [{"n": 2}]


@pytest.mark.parametrize("fault", ["sleep 600", "kill -SEGV $$"])
def test_a_release_that_hangs_or_dies_is_stepped_around(product, fault):
    script = f"{IS_NEW} && {fault}; {SPEED.replace('1.21.0', '1.21.1')}"
    result = product.json(
        "run", "1.20.0", "1.21.1", *PAIR[2:], "--releases-only", "--timeout", "5", "--", "sh", "-c", script
    )
    assert gaps(result) == [("1.20.1", "1.21.1")]
    assert any(note.startswith("1.21.0 was skipped") for note in result["notes"])


def test_without_the_index_cached_releases_still_run(product):
    product("compare", *PAIR, "--", "sh", "-c", SPEED, status=1)
    offline = {"UV_OFFLINE": "1"}
    assert product.json("compare", *PAIR, "--", "sh", "-c", SPEED, status=1, **offline)["verdict"] == "regression"
    assert "--wheels" in product("compare", "1.11.0", "1.21.0", "--device", "cpu", status=4, **offline).stderr


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=45m", "tmpfs", folder]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_is_said_and_nothing_half_made_is_trusted(product, small_disk):
    arguments = ["compare", *PAIR, "--fail-on", "speed", "--", "sh", "-c", f"{LOADS_ORT}; echo 1"]
    assert "No space left" in product(*arguments, status=4, ORT_BISECT_CACHE=str(small_disk)).stderr
    subprocess.run(["mount", "-o", "remount,size=1g", small_disk], check=True)
    assert product.json(*arguments, ORT_BISECT_CACHE=str(small_disk))["verdict"] == "none"


def test_a_scratch_folder_that_fills_up_is_no_crash(product, small_disk):
    script = f'{LOADS_ORT}; ! {IS_NEW} || cat /dev/zero > "$TMPDIR/large" 2> /dev/null'
    arguments = ["compare", *PAIR[:-2], "--metric", "crash", "--", "sh", "-c", script]
    assert "set TMPDIR" in product(*arguments, status=4, TMPDIR=str(small_disk)).stderr


def test_a_wheel_that_cannot_be_imported_is_not_blamed_for_another_crash(product):
    script = f"{LOADS_ORT}; {IS_NEW} && exec python -c 'import gone'; ! {IS_NEW.replace('1.21.0', '1.21.1')}"
    options = ["--device=cpu", "--python=3.10", "--releases-only", "--metric=crash"]
    assert gaps(product.json("run", "1.20.1", "1.21.1", *options, "--", "sh", "-c", script)) == [("1.20.1", "1.21.1")]


def test_a_closed_pipe_does_not_look_like_a_regression(product):
    process = product.start("run", "--help")
    process.stdout.close()
    assert process.wait() == 128 + signal.SIGPIPE
