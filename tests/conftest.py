import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from applicable import reason_to_skip
from ort_bisect.candidates.candidate import Target
from ort_bisect.candidates.installer import open_installer
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_common.system import IS_LINUX
from ort_common.system.cores import architecture

ROOT = Path(__file__).parent.parent
CACHE_NAME = "ort-bisect" if IS_LINUX and architecture() == "x86_64" else f"{sys.platform}-{architecture()}"
"""An emulated system shares this folder with its host."""

# A background job starts with Ctrl-C ignored, and would hand that on to the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_ignore_collect(collection_path):
    """A file that does not apply may not even import."""
    return (
        collection_path.is_relative_to(ROOT) and bool(reason_to_skip(collection_path.relative_to(ROOT).as_posix()))
    ) or None


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := reason_to_skip(item.nodeid):
            item.add_marker(pytest.mark.skip(reason=reason))
        fixtures = set(item.fixturenames)
        if fixtures & {"official_wheel", "runtime_of"} or (
            "product" in fixtures and item.path.parent.name == "commands"
        ):
            item.add_marker("wheels")
        if fixtures & {"browser", "dask_cluster", "new_dask_cluster"}:
            item.add_marker("heavy")


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """Wheels are downloaded once for all tests, and no test reaches for upstream's repository."""
    no_upstream = tmp_path_factory.mktemp("no-upstream")
    if shutil.which("git"):
        subprocess.run(["git", "init", "--quiet", no_upstream], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORT_BISECT_CACHE", str(ROOT / ".pytest_cache" / CACHE_NAME))
        patch.setenv("ORT_BISECT_REPO", str(no_upstream))
        patch.setenv("ORT_DISABLE_TELEMETRY", "1")
        patch.delenv("PYTHONUTF8", raising=False)  # The tests rely on it on Windows, and the product must not.
        patch.delenv("ORT_BISECT_DB", raising=False)
        yield


@pytest.fixture(autouse=True)
def own_machine_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_BISECT_LOCK", str(tmp_path / "machine.lock"))


@dataclass
class Product:
    """The command line, as a process of its own."""

    folder: Path

    def start(self, *arguments, remedies=False, **variables):
        """Remedies download later releases, so only the tests that are about them ask for them."""
        if arguments[:1] in (("run",), ("compare",), ("shrink",)) and not remedies:
            arguments = (arguments[0], "--no-remedies", *arguments[1:])
        command = [sys.executable, "-m", "ort_bisect", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | variables, **pipes)

    def __call__(self, *arguments, status=0, **variables):
        process = self.start(*arguments, **variables)
        out, err = process.communicate()
        assert process.returncode in (status if isinstance(status, tuple) else (status,)), out + err
        assert "Traceback" not in err
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def json(self, command, *arguments, **more):
        return json.loads(self(command, "--json", *arguments, **more).stdout)

    def write(self, name, text):
        (self.folder / name).write_text(text, "utf-8")
        return self.folder / name


@pytest.fixture
def product(tmp_path):
    (tmp_path / "my wörk").mkdir()
    return Product(tmp_path / "my wörk")


@pytest.fixture(scope="session")
def official_wheel(shared_cache):
    def fetch(release, python=(3, 10)):
        with open_installer(Options(device="cpu"), Progress(), Notes()) as installer:
            return installer.catalog.fetch(Target(installer.sources.candidate(release), python).wheel)

    return fetch


@pytest.fixture
def runtime_of(own_machine_lock):
    def prepare(release, python="3.10"):
        with open_installer(Options(device="cpu", python=python), Progress(), Notes()) as installer:
            (target,) = installer.sources.pythons.for_comparing([installer.sources.candidate(release)])
            return installer.runtime(target)

    return prepare
