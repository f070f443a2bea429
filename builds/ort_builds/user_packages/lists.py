"""Turns a file that lists packages into what uv can install. uv itself reads requirements files and projects."""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from ort_builds.errors import BadCandidate
from ort_builds.index.catalog import Catalog
from ort_builds.index.settings import PUBLIC_INDEX
from ort_builds.installing.uv import InstallFailed, uv
from ort_builds.user_packages.environment import Package, UsersEnvironment

Table = dict[str, Any]
TOML_LOCKS = ("uv.lock", "poetry.lock", "pylock.toml")
IN_A_PROJECT = (*TOML_LOCKS, "Pipfile.lock", "pyproject.toml", "requirements.txt")
WITHOUT_PROJECT = "The project itself cannot be installed, so only its dependencies are."
# In a conda environment, `pip freeze` names the folders in which conda's packages were built.
FROZEN_IN_CONDA = re.compile(r"^([\w.-]+) @ file:///\S*_\d{10,}/work(?:/\S*)?\s*$", re.MULTILINE)
OTHER_TOOLS = {
    "Pipfile": "Run `pipenv lock`, and name the Pipfile.lock",
    "pdm.lock": "Run `pdm export -o requirements.txt`, and name that",
    "pixi.lock": "Name the environment's folder",
    "environment.yml": "Name the conda environment's folder",
    "environment.yaml": "Name the conda environment's folder",
}


@dataclass(frozen=True)
class Requirements:
    folder: Path
    """What relative paths start from."""
    lines: tuple[str, ...] = ()
    """As in a requirements file."""
    file: Path | None = None
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    is_complete: bool = False
    """Whether the dependencies are listed too."""
    caveat: str = ""


@dataclass(frozen=True)
class PackageList:
    readings: list[Requirements]
    """The best first. A later one serves where the earlier cannot be installed."""
    pythons: SpecifierSet = field(default_factory=SpecifierSet)


def read_package_list(path: Path, catalog: Catalog) -> PackageList:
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
    readers: dict[str, Callable[[Path], PackageList]] = {
        r"uv\.lock": lambda file: _uv_lock(file, catalog),
        r"poetry\.lock": _poetry_lock,
        r"pylock\..*toml": _pylock,
        r"Pipfile\.lock": _pipfile_lock,
        r".*\.toml": _project,
    }
    reader = next((reader for name, reader in readers.items() if re.fullmatch(name, path.name)), _requirements_file)
    try:
        return reader(path.absolute())
    except (OSError, ValueError, InstallFailed) as error:
        raise BadCandidate(f"{path} cannot be read: {str(error).rstrip('.')}. Correct that file.") from None
    except (LookupError, TypeError, AttributeError):
        raise BadCandidate(f"{path} is not laid out as such a file should be. Have its tool write it again.") from None


def list_of(environment: UsersEnvironment) -> PackageList:
    """For another Python than the environment's own, which may need older versions."""

    def line(package: Package, relation: str) -> str:
        origin = package.origin
        if origin.vcs_info:
            vcs = origin.vcs_info
            return _from_vcs(package.name, vcs["vcs"], origin.url, vcs["commit_id"], origin.subdirectory)
        # conda's packages name the folder that they were built in, and a wheel file is for one Python.
        is_project = origin.url.startswith("file:") and Path(unquote(urlsplit(origin.url).path)).is_dir()
        return f"-e {origin.url}" if is_project else f"{package.name}{relation}{Version(package.version).public}"

    same, older = (tuple(line(each, sign) for each in environment.packages.values()) for sign in ("==", "<="))
    caveat = "Some of the environment's packages are older, as this Python needs."
    return PackageList(
        [Requirements(Path.cwd(), same, is_complete=True), Requirements(Path.cwd(), older, caveat=caveat)]
    )


def _requirements_file(path: Path) -> PackageList:
    from_conda = tuple(FROZEN_IN_CONDA.findall(path.read_text("latin-1")))
    caveat = f"It gives no version for {', '.join(from_conda)}, so those came from the index." if from_conda else ""
    # pip reads `-e .` from the current folder, but whoever names a file elsewhere means that file's project.
    folders = dict.fromkeys([path.parent, Path.cwd()])
    return PackageList([Requirements(folder, file=path, overrides=from_conda, caveat=caveat) for folder in folders])


def _project(path: Path) -> PackageList:
    """Its dependencies, at the versions of the lock file beside it."""
    table, folder = _toml(path), path.parent
    project, poetry = table.get("project", {}), table.get("tool", {}).get("poetry", {})
    if path.name != "pyproject.toml" or not (project or poetry or "build-system" in table):
        raise BadCandidate(f"{path} is no pyproject.toml that declares a project. Give --packages-from another file.")
    if "dependencies" not in project and poetry:
        if (folder / "poetry.lock").is_file():
            return _poetry_lock(folder / "poetry.lock")
        if not poetry.get("package-mode", True):
            raise BadCandidate(f"only Poetry can read the dependencies of {path}. Run `poetry lock` first.")
    readings = [Requirements(folder, file=path)]
    if lock := next((folder / name for name in TOML_LOCKS if (folder / name).is_file()), None):
        locked = _toml(lock)
        pinned = replace(readings[0], constraints=_version_ranges(locked.get("package") or locked.get("packages", [])))
        readings = [pinned, replace(readings[0], caveat=f"{lock.name} does not fit {path.name}, and was not used.")]
    pythons = project.get("requires-python") or poetry.get("dependencies", {}).get("python", "")
    return PackageList(_with_project(readings), _pythons(pythons))


def _with_project(readings: list[Requirements]) -> list[Requirements]:
    """A project that can be built is installed too, as its own tools do, so that programs can import it."""
    file = readings[0].folder / "pyproject.toml"
    table = _toml(file) if file.is_file() else {}
    tools = table.get("tool", {})
    is_package = tools.get("uv", {}).get("package", "build-system" in table)
    if not (is_package and tools.get("poetry", {}).get("package-mode", True)):
        return readings
    return [
        *(replace(each, lines=(*each.lines, "-e .")) for each in readings),
        *(replace(each, caveat=f"{WITHOUT_PROJECT} {each.caveat}".strip()) for each in readings),
    ]


def _uv_lock(path: Path, catalog: Catalog) -> PackageList:
    table, folder = _toml(path), path.parent
    exported = uv(catalog, "export", "--frozen", "--no-annotate", "--no-header", "--no-hashes", "--directory", folder)
    registries = [each["source"]["registry"] for each in table["package"] if "registry" in each["source"]]
    folders = dict.fromkeys(f"--find-links {_as_url(each, folder)}" for each in registries if "://" not in each)
    lines = (*_index_lines(each for each in registries if "://" in each), *folders, *exported.splitlines())
    readings = [
        Requirements(folder, lines, is_complete=True),
        Requirements(folder, tuple(line for line in lines if line != "-e ."), is_complete=True, caveat=WITHOUT_PROJECT),
    ]
    return PackageList(readings, SpecifierSet(table.get("requires-python", "")))


def _poetry_lock(path: Path) -> PackageList:
    """Before Poetry 2, a package's markers stood only with those that depend on it. uv finds them there."""
    table = _toml(path)
    packages = [each for each in table.get("package", []) if not each.get("optional")]
    is_conditional: dict[str, bool] = {}
    for name, needs in (need for each in packages for need in each.get("dependencies", {}).items()):
        is_marked = isinstance(needs, list) or (isinstance(needs, dict) and "markers" in needs)
        is_conditional[canonicalize_name(name)] = is_conditional.get(canonicalize_name(name), True) and is_marked

    def line(package: Table) -> str:
        name, source, markers = package["name"], package.get("source", {}), package.get("markers", "")
        if isinstance(markers, dict):
            by_group = [markers.get(group) for group in package.get("groups", markers)]
            markers = " or ".join(f"({each})" for each in by_group) if all(by_group) else ""
        if source.get("type") == "git":
            name = _from_vcs(name, "git", source["url"], source["resolved_reference"], source.get("subdirectory"))
        elif source.get("type") in ("directory", "file", "url"):
            name = f"{name} @ {_as_url(source['url'], path.parent)}"
        return _marked(name, markers)

    listed = [each for each in packages if "groups" in each or not is_conditional.get(canonicalize_name(each["name"]))]
    sources = [each.get("source", {}) for each in packages]
    lines = (*_index_lines(each["url"] for each in sources if each.get("type") == "legacy"), *map(line, listed))
    readings = _with_project([Requirements(path.parent, lines, constraints=_version_ranges(packages))])
    return PackageList(readings, _pythons(table.get("metadata", {}).get("python-versions", "")))


def _pylock(path: Path) -> PackageList:
    table = _toml(path)

    def decided(condition: re.Match[str]) -> str:
        """Only lock files may ask for extras and groups. No extra is taken, and the default groups."""
        is_in = condition[3] == "dependency_groups" and condition[1] in table.get("default-groups", [])
        return f"os_name {'!=' if is_in != bool(condition[2]) else '=='} 'never'"

    def line(package: Table) -> str:
        name, place = package["name"], package.get("directory") or package.get("archive")
        if vcs := package.get("vcs"):
            url = _as_url(vcs.get("url") or vcs["path"], path.parent)
            name = _from_vcs(name, vcs["type"], url, vcs["commit-id"], vcs.get("subdirectory"))
        elif place:
            name = f"{name} @ {_as_url(place.get('path') or place['url'], path.parent)}"
        else:
            name += f"=={package['version']}"
        condition = r"""["']([^"']+)["']\s+(not\s+)?in\s+(extras|dependency_groups)"""
        return _marked(name, re.sub(condition, decided, package.get("marker", "")))

    packages = table["packages"]
    files = [file for each in packages for file in [*each.get("wheels", []), each.get("sdist", {})]]
    places = [_as_url(file.get("path") or file["url"], path.parent) for file in files if file]
    folders = dict.fromkeys(f"--find-links {place.rpartition('/')[0]}" for place in places if place.startswith("file:"))
    lines = (*_index_lines(each.get("index") for each in packages), *folders, *map(line, packages))
    pythons = SpecifierSet(table.get("requires-python", ""))
    return PackageList([Requirements(path.parent, lines, is_complete=True)], pythons)


def _pipfile_lock(path: Path) -> PackageList:
    table = json.loads(path.read_bytes())

    def line(name: str, entry: Table) -> str:
        if "git" in entry:
            name = _from_vcs(name, "git", entry["git"].removeprefix("git+"), entry["ref"], entry.get("subdirectory"))
        elif place := entry.get("path") or entry.get("file"):
            name = f"{name} @ {_as_url(place, path.parent)}"
        else:
            name += entry.get("version", "").strip("*")
        return _marked(name, entry.get("markers"))

    about = table.get("_meta", {})
    indexes = _index_lines(source["url"] for source in about.get("sources", []))
    lines = (*indexes, *(line(name, entry) for name, entry in table["default"].items()))
    python = about.get("requires", {}).get("python_version")
    pythons = SpecifierSet(f"=={python}.*" if python else "")
    return PackageList([Requirements(path.parent, lines, is_complete=True)], pythons)


def _toml(path: Path) -> Table:
    return tomllib.loads(path.read_text("utf-8-sig"))


def _pythons(text: str) -> SpecifierSet:
    """Poetry has `^3.10`, `~3.10` and `3.10` too. Its alternatives, with `||`, set no limit here."""
    text = re.sub(r"^~?(\d+\.\d+)(\.[\d*]+)?$", r"==\1.*", text.replace("^", ">="))
    try:
        return SpecifierSet(text)
    except InvalidSpecifier:
        return SpecifierSet()


def _version_ranges(locked: Iterable[Table]) -> tuple[str, ...]:
    """A lock file may hold several versions of a package, for different Pythons."""
    versions = defaultdict(list)
    for package in (each for each in locked if "version" in each):
        versions[package["name"]].append(Version(package["version"]))
    return tuple(
        f"{name}=={found[0]}" if len(found) == 1 else f"{name}>={min(found).public},<={max(found).public}"
        for name, found in versions.items()
    )


def _index_lines(indexes: Iterable[str | None]) -> list[str]:
    """The public index is left to the user's settings, which may name a mirror of it."""
    own = dict.fromkeys(index for index in indexes if index and index.rstrip("/") != PUBLIC_INDEX.rstrip("/"))
    return [f"--extra-index-url {index}" for index in own]


def _from_vcs(name: str, vcs: str, url: str, commit: str, subdirectory: str | None) -> str:
    return f"{name} @ {vcs}+{url}@{commit}" + (f"#subdirectory={subdirectory}" if subdirectory else "")


def _as_url(place: str, folder: Path) -> str:
    return place if "://" in place else (folder / place).resolve().as_uri()


def _marked(requirement: str, markers: str | None) -> str:
    return f"{requirement} ; {markers}" if markers else requirement
