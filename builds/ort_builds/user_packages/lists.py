"""Turns a file that lists packages into what uv can install. uv itself reads requirements files and projects."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.pylock import PylockValidationError
from packaging.version import Version

from ort_builds.errors import BadCandidate
from ort_builds.index.catalog import Catalog
from ort_builds.installing.uv import InstallFailed
from ort_builds.user_packages.environment import Package, UsersEnvironment
from ort_builds.user_packages.locks import (
    locked_versions,
    read_pipfile_lock,
    read_poetry_lock,
    read_pylock,
    read_uv_lock,
)
from ort_builds.user_packages.requirements import (
    PackageList,
    Requirements,
    allowed_pythons,
    from_vcs,
    read_toml,
    with_project,
)
from ort_common.sentences import NOTHING, named, private, say

TOML_LOCKS = ("uv.lock", "poetry.lock", "pylock.toml")
IN_A_PROJECT = (*TOML_LOCKS, "Pipfile.lock", "pyproject.toml", "requirements.txt")
# In a conda environment, `pip freeze` names the folders in which conda's packages were built.
FROZEN_IN_CONDA = re.compile(r"^([\w.-]+) @ file:///\S*_\d{10,}/work(?:/\S*)?\s*$", re.MULTILINE)
OTHER_TOOLS = {
    "Pipfile": "Run `pipenv lock`, and name the Pipfile.lock",
    "pdm.lock": "Run `pdm export -o requirements.txt`, and name that",
    "pixi.lock": "Name the environment's folder",
    "environment.yml": "Name the conda environment's folder",
    "environment.yaml": "Name the conda environment's folder",
}


def read_package_list(path: Path, catalog: Catalog, python: str) -> PackageList:
    """`python` is the full version that the packages are for."""
    if path.is_dir():
        file = next((path / name for name in IN_A_PROJECT if (path / name).is_file()), None)
        if not file:
            raise BadCandidate(
                f"{path} is no environment, and holds none of {', '.join(IN_A_PROJECT)}. Give --packages-from the file."
            )
        path = file
    if not path.is_file():
        raise BadCandidate(f"there is no file or folder {path}. Check --packages-from.")
    if path.name in OTHER_TOOLS:
        raise BadCandidate(f"--packages-from cannot read {path.name}. {OTHER_TOOLS[path.name]}.")
    try:
        return _read(path.absolute(), catalog, python)
    except (OSError, ValueError, InstallFailed, PylockValidationError) as error:
        raise BadCandidate(f"{path} cannot be read: {str(error).rstrip('.')}. Correct that file.") from None
    except (LookupError, TypeError, AttributeError):
        raise BadCandidate(f"{path} is not laid out as such a file should be. Have its tool write it again.") from None


def _read(path: Path, catalog: Catalog, python: str) -> PackageList:
    if path.name == "uv.lock":
        return read_uv_lock(path, catalog)
    if path.name == "poetry.lock":
        return read_poetry_lock(path)
    if path.name == "Pipfile.lock":
        return read_pipfile_lock(path)
    if path.name.startswith("pylock.") and path.suffix == ".toml":
        return read_pylock(path, python)
    return _project(path, catalog, python) if path.suffix == ".toml" else _requirements_file(path)


def list_of(environment: UsersEnvironment) -> PackageList:
    """Its packages, to be installed for another Python, which may need older versions."""

    def line(package: Package, relation: str) -> str:
        origin = package.origin
        if origin.vcs_info:
            vcs = origin.vcs_info
            return from_vcs(package.name, vcs["vcs"], origin.url, vcs["commit_id"], origin.subdirectory)
        # conda's packages name the folder that they were built in, and a wheel file is for one Python.
        is_project = origin.url.startswith("file:") and Path(unquote(urlsplit(origin.url).path)).is_dir()
        return f"-e {origin.url}" if is_project else f"{package.name}{relation}{Version(package.version).public}"

    same = tuple(line(each, "==") for each in environment.packages.values())
    older = tuple(line(each, "<=") for each in environment.packages.values())
    caveat = say("Some of the environment's packages are older, as this Python needs.")
    return PackageList(
        [Requirements(Path.cwd(), same, is_complete=True), Requirements(Path.cwd(), older, caveat=caveat)]
    )


def _requirements_file(path: Path) -> PackageList:
    from_conda = tuple(FROZEN_IN_CONDA.findall(path.read_text("latin-1")))
    names = private(", ".join(from_conda))
    caveat = say("It gives no version for {names}, so those came from the index.", names=names) if names else NOTHING
    # pip reads `-e .` from the current folder, but whoever names a file elsewhere means that file's project.
    folders = dict.fromkeys([path.parent, Path.cwd()])
    return PackageList([Requirements(folder, file=path, overrides=from_conda, caveat=caveat) for folder in folders])


def _project(path: Path, catalog: Catalog, python: str) -> PackageList:
    """Its dependencies, at the versions of the lock file beside it."""
    table, folder = read_toml(path), path.parent
    project, poetry = table.get("project", {}), table.get("tool", {}).get("poetry", {})
    if path.name != "pyproject.toml" or not (project or poetry or "build-system" in table):
        raise BadCandidate(f"{path} is no pyproject.toml that declares a project. Give --packages-from another file.")
    if "dependencies" not in project and poetry:
        if (folder / "poetry.lock").is_file():
            return read_poetry_lock(folder / "poetry.lock")
        if not poetry.get("package-mode", True):
            raise BadCandidate(f"only Poetry can read the dependencies of {path}. Run `poetry lock` first.")
    readings = [Requirements(folder, file=path)]
    if lock := next((folder / name for name in TOML_LOCKS if (folder / name).is_file()), None):
        caveat = say("{lock} does not fit {file}, and was not used.", lock=named(lock.name), file=named(path.name))
        unlocked = Requirements(folder, file=path, caveat=caveat)
        readings = [Requirements(folder, file=path, constraints=_pins(lock, catalog, python)), unlocked]
    pythons = project.get("requires-python") or poetry.get("dependencies", {}).get("python", "")
    return PackageList(with_project(readings), allowed_pythons(pythons))


def _pins(lock: Path, catalog: Catalog, python: str) -> tuple[str, ...]:
    try:
        reading = _read(lock, catalog, python).readings[0]
    except (InstallFailed, PylockValidationError):  # The project was renamed, or the lock lacks a required key.
        return locked_versions(lock)
    return (*reading.constraints, *(line for line in reading.lines if re.match(r"[\w.-]+==", line)))
