"""Finds an interpreter of a given version on this machine, or installs one."""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from ort_builds.cache.entries import Cache
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.index.wheels import PYTHON_VERSIONS, PythonVersion
from ort_builds.installing.conda import conda_python
from ort_common.children import run_child
from ort_common.system import IS_WINDOWS
from ort_common.system.layout import python_in, registered_pythons

_PROBE = """
import ctypes, mmap, os, platform, sys, sysconfig
processor = sysconfig.get_platform() if os.name == "nt" else platform.machine()
facts = platform.python_version(), "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else "", processor, sys.executable
sys.stdout.buffer.write(os.fsencode("\\n".join(facts)))
"""
_OWN_PROCESSOR = sysconfig.get_platform() if IS_WINDOWS else platform.machine()
"""Wheels are chosen for this one. A Mac or Windows on Arm also runs Pythons for x86, which cannot load them."""


@dataclass(frozen=True)
class Python:
    path: Path
    full_version: str
    processor: str = field(default=_OWN_PROCESSOR, repr=False)

    @property
    def version(self) -> PythonVersion:
        major, minor = self.full_version.split(".")[:2]
        return int(major), int(minor)


def chosen_python(choice: str, cache: Cache) -> Python:
    """What `--python` names: a version or an interpreter."""
    if numbers := re.fullmatch(r"(\d+)\.(\d+)(\.\d+)?", choice):
        version = (int(numbers[1]), int(numbers[2]))
        python = find_python(version, cache, choice) if version in PYTHON_VERSIONS else None
    else:
        python = probe(shutil.which(Path(choice).expanduser()))
    if not python or python.version not in PYTHON_VERSIONS:
        raise BadCandidate(
            f"'{choice}' is no working Python of 3.8 or newer. Give --python one, or a version like 3.10."
        )
    return python


def require_own_processor(python: Python) -> None:
    if python.processor != _OWN_PROCESSOR:
        raise BadCandidate(
            f"{python.path} is for {python.processor}, and ort-bisect runs on a Python for {_OWN_PROCESSOR}, which "
            f"takes other wheels. Install ort-bisect with a Python for {python.processor}."
        )


def find_python(version: PythonVersion, cache: Cache, exactly: str | None = None) -> Python:
    name = f"{version[0]}.{version[1]}"
    wanted = exactly or name
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    # The tool's own interpreter, and not its virtual environment's, which may go away before the cache does.
    places = [Path(sys.base_prefix), *registered_pythons(name), *sorted(pyenv.glob(f"versions/{name}.*"), reverse=True)]
    for path in [*(python_in(place, name) for place in places), shutil.which(f"python{name}")]:
        python = probe(path)
        if python and python.processor == _OWN_PROCESSOR and f"{python.full_version}.".startswith(f"{wanted}."):
            return python
    try:
        installed = conda_python(wanted, cache)
    except Unavailable as error:
        raise Unavailable(f"this machine has no Python {wanted}, and {error}. Name one with --python.") from None
    python = probe(installed)
    if not python:
        raise Unavailable(f"the Python in {installed.parent.parent} does not start. Name another with --python.")
    return python


def probe(path: str | Path | None) -> Python | None:
    """The interpreter at `path`, or None if it cannot be used. A pyenv shim can be on PATH and still fail."""
    if not path or not os.access(path, os.X_OK):
        return None
    try:
        lines = run_child([path, "-I", "-c", _PROBE], timeout=60).stdout.splitlines()
    except (OSError, subprocess.TimeoutExpired):
        return None
    if len(lines) != 4:
        return None
    version, abi_flags, processor, executable = map(os.fsdecode, lines)
    is_free_threaded = "t" in abi_flags
    return None if is_free_threaded else Python(Path(executable), version, processor)
