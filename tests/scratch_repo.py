"""Small real git repositories, and a build that packs their files into a wheel."""

import shlex
import shutil
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import psutil
import pytest

from ort_builds.index import build_record as record

PACK = f'{shlex.quote(sys.executable)} -m zipfile -c "$ORT_BISECT_WHEEL_DIR/any-0-py3-none-any.whl" *'


class ScratchRepo:
    def __init__(self, folder: Path) -> None:
        if not shutil.which("git"):
            pytest.skip("needs git")
        self.folder = folder
        folder.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments: str) -> str:
        settings = [
            "user.name=Test",
            "user.email=test@example.com",
            "commit.gpgsign=false",
            "protocol.file.allow=always",
        ]
        options = [word for setting in settings for word in ("-c", setting)]
        return subprocess.check_output(["git", *options, *arguments], cwd=self.folder, text=True).strip()

    def commit(self, files: dict[str, str | None], message: str = "Change") -> str:
        """None removes a file."""
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink()
            else:
                path.write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def serve(self) -> str:
        """A URL that allows clones without blobs."""
        self.git("config", "uploadpack.allowFilter", "true")
        self.git("config", "uploadpack.allowAnySHA1InWant", "true")
        return self.folder.as_uri()


def contents(wheel: Path | None) -> dict[str, str]:
    assert wheel
    with zipfile.ZipFile(wheel) as archive:
        return {
            name: archive.read(name).decode() for name in archive.namelist() if not name.endswith(("/", record.FILE))
        }


def snapshot(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def read_pid(path: Path) -> int:
    eventually(lambda: path.exists() and path.read_text().endswith("\n"))
    return int(path.read_text())


def is_gone(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
