import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ort_common.scratch import command_scratch

A_COMMAND = """
import sys, tempfile
from ort_common.scratch import command_scratch
with command_scratch():
    print(tempfile.mkdtemp(), flush=True)
    sys.stdin.read()
"""


def start_a_command():
    process = subprocess.Popen([sys.executable, "-c", A_COMMAND], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    return process, Path(process.stdout.readline().decode().strip())


def test_a_command_removes_the_scratch_folders_of_dead_commands_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (users := tmp_path / "ort-bisect-my_cache").mkdir()
    (dead, of_dead), (live, of_live) = start_a_command(), start_a_command()
    dead.kill()
    dead.communicate()
    assert of_dead.exists()
    with command_scratch():
        assert Path(tempfile.mkdtemp()).parent.parent == tmp_path
        assert os.environ["TMPDIR"] == str(tmp_path)
    assert of_live.exists()
    assert set(tmp_path.iterdir()) == {users, of_live.parent}
    live.communicate()
    assert list(tmp_path.iterdir()) == [users]


@pytest.mark.parametrize(("folder", "cause"), [("missing", "No such file"), (".", "File too large")])
def test_a_tmpdir_that_takes_no_files_is_a_clear_error(tmp_path, folder, cause):
    done = subprocess.run(
        [sys.executable, "-B", "-m", "ort_bisect", "compare", "1.20.1", "1.21.0", "--", "true"],
        env=os.environ | {"TMPDIR": str(tmp_path / folder)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 4
    assert done.stderr.startswith(f"Error: cannot write scratch files in {tmp_path / folder}: {cause}")
