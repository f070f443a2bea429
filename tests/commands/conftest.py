import re
import shlex
import uuid
import zipfile

import pytest

from ort_common.system import IS_WINDOWS
from scratch_repo import ScratchRepo

FAST, SLOW = "1.20.1", "1.21.0"
TOOLS = re.compile("onnxruntime/(transformers|quantization|tools|backend|datasets)/")


class History(ScratchRepo):
    """Each commit's build yields a real wheel: the release with a fast LRN, or the one with a slow one."""

    def __init__(self, folder, wheels):
        super().__init__(folder)
        self.wheels = wheels
        self.log = folder.parent / "builds.log"
        # The comment gives each test a recipe, and so builds, of its own.
        command = f"git rev-parse HEAD >> {shlex.quote(str(self.log))}; sh build.sh # {uuid.uuid4()}"
        self.options = ["--repo", folder, "--build-command", command, "--python", "3.10"]

    def add(self, *speeds, message=None):
        """A speed is `fast`, `slow` or `broken`."""
        commits = []
        for speed in speeds:
            build = (
                f'cp {shlex.quote(str(self.wheels[speed]))} "$ORT_BISECT_WHEEL_DIR"' if speed != "broken" else "false"
            )
            files = {"build.sh": build, "onnxruntime/core/session/a.cc": str(uuid.uuid4())}
            commits.append(self.commit(files, message or f"Change {uuid.uuid4()}"))
        return commits

    def release(self, version, *speeds, message=None):
        """On a branch of its own, as upstream's are."""
        self.git("checkout", "--quiet", "-b", f"rel-{version}")
        commits = self.add(*speeds, message=message)
        self.git("tag", f"v{version}")
        self.git("checkout", "--quiet", "main")
        return commits

    def built(self):
        return self.log.read_text().split() if self.log.exists() else []


@pytest.fixture(scope="session")
def built_wheels(official_wheel, tmp_path_factory):
    """Unpacked and without their tools, since every build of every test is checked and installed."""
    wheels = {}
    for speed, release in (("fast", FAST), ("slow", SLOW)):
        wheels[speed] = tmp_path_factory.mktemp(speed) / official_wheel(release).name
        with zipfile.ZipFile(official_wheel(release)) as source, zipfile.ZipFile(wheels[speed], "w") as target:
            for name in (name for name in source.namelist() if not TOOLS.match(name)):
                target.writestr(name, "" if name.endswith("RECORD") else source.read(name))
    return wheels


@pytest.fixture
def history(tmp_path, built_wheels):
    if IS_WINDOWS:
        pytest.skip("its builds need a POSIX shell")
    return History(tmp_path / "my clöne", built_wheels)
