"""What is installed in an environment of the user's. Nothing in it is imported or changed."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name

from ort_builds.errors import BadCandidate
from ort_builds.installing.pythons import Python, probe
from ort_common.children import run_child
from ort_common.system.layout import python_in

_DESCRIBE = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.metadata, importlib.util, json, os, site, sysconfig
known = [*site.getsitepackages(), site.getusersitepackages()]
folders = [folder for folder in sys.path if folder in known and os.path.isdir(folder)]
packages = [
    dict(name=each.metadata["Name"], version=each.version, origin=json.loads(each.read_text("direct_url.json") or "{}"))
    for each in importlib.metadata.distributions(path=folders) if each.read_text("METADATA") or each.read_text("PKG-INFO")
]
ort = importlib.util.find_spec("onnxruntime")
print("\\n" + json.dumps(dict(folders=folders, scripts=sysconfig.get_path("scripts"), packages=packages, ort=ort and ort.origin)))
"""  # noqa: E501


@dataclass(frozen=True)
class DirectUrl:
    """The `direct_url.json` of a package that came from no index."""

    url: str = ""
    subdirectory: str = ""
    vcs_info: dict[str, str] | None = None


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    origin: DirectUrl


@dataclass(frozen=True)
class _Description:
    folders: list[str]
    scripts: str
    packages: list[Package]
    ort: str | None


@dataclass(frozen=True)
class UsersEnvironment:
    python: Python
    site_folders: tuple[Path, ...]
    scripts: Path
    packages: dict[str, Package]
    """By canonical name."""
    ort_folder: Path | None
    """What `import onnxruntime` finds there."""


def is_environment(path: Path) -> bool:
    """A virtual or conda environment, or an interpreter."""
    if path.is_dir():
        return (path / "pyvenv.cfg").exists() or python_in(path).exists()
    return path.name.startswith("python") and path.suffix != ".txt" and os.access(path, os.X_OK)


def environment_at(path: Path) -> UsersEnvironment:
    interpreter = python_in(path) if path.is_dir() else path
    if found := _describe(interpreter):
        return found
    raise BadCandidate(
        f"{interpreter} is no working Python of 3.8 or newer. Make that environment again, "
        "or give --packages-from a requirements file."
    )


def environment_on_path() -> UsersEnvironment:
    for name in ("python", "python3"):
        if (interpreter := shutil.which(name)) and (found := _describe(Path(interpreter))):
            return found
    raise BadCandidate("there is no working `python` on PATH. Name your environment with --packages-from.")


def _describe(interpreter: Path) -> UsersEnvironment | None:
    python = probe(interpreter)
    if not python or python.version < (3, 8):
        return None
    try:
        done = run_child([python.path, "-c", _DESCRIBE], timeout=60)
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        return None
    # The environment's own start-up code may print too.
    line = next(line for line in done.stdout.splitlines() if line.startswith(b'{"folders"'))
    found = msgspec.json.decode(line, type=_Description)
    packages: dict[str, Package] = {canonicalize_name(each.name): each for each in reversed(found.packages)}
    ort_folder = Path(found.ort).parent if found.ort else None
    return UsersEnvironment(python, tuple(map(Path, found.folders)), Path(found.scripts), packages, ort_folder)
