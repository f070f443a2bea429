"""What a command asks of its builder."""

import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version

from models import REGRESSIONS
from ort_bisect.candidates.candidate import FULL, Candidate, Needs, Target
from ort_bisect.candidates.installer import open_installer
from ort_bisect.errors import BadRequest
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_builds.environments.environment import FIRST_WITH_NUMPY_2
from ort_builds.index.build_record import BuildRecord, stamp
from ort_builds.index.wheels import Wheel
from ort_harness.process.measure import Measurement

pytestmark = pytest.mark.wheels

PYTHON = (3, 10)
PROGRAM = Needs(runs_user_code=True, times_loading=True)


@pytest.fixture
def opened(scratch):
    """The installer, and a function that gives the options of `ort-bisect build` for a commit between two ends."""
    scratch.commit({"VERSION_NUMBER": "1.19.0"})

    @contextmanager
    def open_with(**options):
        given = Options(device="cpu", python="3.10", repo=str(scratch.folder), **options)
        with open_installer(given, Progress(), Notes()) as installer:

            def asked(*ends, **changes):
                ends = [installer.sources.candidate(end) if isinstance(end, str) else end for end in ends]
                commit = replace(installer.sources.commit("main").built_to_suit(ends), **changes)
                return str(installer.builds.elsewhere([Target(commit, PYTHON, PROGRAM)]))

            yield installer, asked

    return open_with


def test_commits_are_compiled_as_the_later_wheel_says_it_was(opened, official_wheel):
    with opened() as (installer, asked):
        own = replace(Candidate.of_wheel(Wheel.at(official_wheel("1.20.1"))), version=Version("1.21.0"))
        assert "--gcc 14" in asked("1.20.1", own)
        installer.runtime(Target(own, PYTHON))
        assert "--gcc 12" in asked("1.20.1", own)
    with opened(gcc="13,no-assertions") as (_, asked):
        assert "--gcc 13,no-assertions" in asked("1.20.1", "1.21.0")
    with pytest.raises(BadRequest, match="--gcc shapes the built-in build"), opened(gcc="13", build_command="make"):
        pass


def test_a_wheel_runs_on_the_cxx_library_that_it_carries(opened, official_wheel, tmp_path):
    wheel, library = Path(shutil.copy(official_wheel("1.20.1"), tmp_path)), tmp_path / "libexample.so"
    library.touch()
    stamp(wheel, BuildRecord("0" * 40, "kind", "cpu", {}, []), None, [library])
    with opened() as (installer, _):
        (folder,) = installer.runtime(Target(Candidate.of_wheel(Wheel.at(wheel)), PYTHON)).library_folders
    assert (folder / library.name).exists()


def test_only_the_last_resort_is_linked_as_official_wheels_are(opened):
    with opened(full_builds=True) as (_, asked):
        assert "--enable_lto" in asked("1.13.1", "1.14.0", way=FULL)
        assert "--enable_lto" not in asked("1.12.1", "1.13.1", way=FULL) + asked("1.13.1", "1.14.0")


def test_a_program_whose_models_were_seen_gets_lean_builds(opened):
    seen = Measurement({}, models={"a": str(REGRESSIONS / "lrn.onnx"), "b": "/deleted/since.onnx"})
    with opened() as (installer, asked):
        installer.builds.learn_models([Measurement({}), seen])
        assert "--operators LRN" in asked("1.20.1", "1.21.0")
    with opened() as (installer, asked):
        installer.builds.learn_models([Measurement({})])
        assert "--operators" not in asked("1.20.1", "1.21.0")
        installer.builds.learn_models([seen])
        assert "--operators" not in asked("1.20.1", "1.21.0")


def test_a_program_runs_on_a_release_first_so_that_two_commits_get_lean_builds(product, scratch):
    commits = [scratch.commit({"VERSION_NUMBER": "1.21.0", "onnxruntime/core/a.cc": text}) for text in "ab"]
    program = f"import onnxruntime; onnxruntime.InferenceSession({str(REGRESSIONS / 'lrn.onnx')!r})"
    options = ["--repo", scratch.folder, "--python", "3.10", "--device", "cpu", "--max-builds", "0"]
    done = product("run", *commits, *options, "--", "python", "-c", program, status=3)
    assert "once on 1.21.0" in done.stderr
    assert "--operators LRN" in " ".join(done.stdout.split())


def test_a_commit_on_the_way_to_1_19_runs_with_numpy_1(opened):
    with opened() as (installer, _):
        installer.sources.candidate("1.19.0")
        assert installer.sources.oldest >= FIRST_WITH_NUMPY_2
        installer.sources.candidate("main")
        assert installer.sources.oldest < FIRST_WITH_NUMPY_2
