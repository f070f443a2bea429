"""Reads lock files. uv exports its own, and `packaging` reads `pylock.toml`. Neither reads Poetry's or Pipenv's."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from packaging import pylock
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from ort_builds.index.catalog import Catalog
from ort_builds.index.settings import PUBLIC_INDEX
from ort_builds.installing.uv import uv
from ort_builds.user_packages.requirements import (
    WITHOUT_PROJECT,
    PackageList,
    Requirements,
    allowed_pythons,
    from_vcs,
    read_toml,
    with_project,
)


@lru_cache(maxsize=1)
def read_uv_lock(path: Path, catalog: Catalog) -> PackageList:
    """The export names neither the indexes nor the Pythons, so those come from the file. A command runs it once."""
    table, folder = read_toml(path), path.parent
    exported = uv(catalog, "export", "--frozen", "--no-annotate", "--no-header", "--no-hashes", "--directory", folder)
    registries = [each["source"]["registry"] for each in table["package"] if "registry" in each["source"]]
    folders = dict.fromkeys(f"--find-links {_as_url(each, folder)}" for each in registries if "://" not in each)
    lines = (*_index_lines(each for each in registries if "://" in each), *folders, *exported.splitlines())
    readings = [
        Requirements(folder, lines, is_complete=True),
        Requirements(folder, tuple(line for line in lines if line != "-e ."), is_complete=True, caveat=WITHOUT_PROJECT),
    ]
    return PackageList(readings, SpecifierSet(table.get("requires-python", "")))


def read_poetry_lock(path: Path) -> PackageList:
    """Before Poetry 2, a package's markers stood only with those that depend on it. uv finds them there."""
    table = read_toml(path)
    packages = [each for each in table.get("package", []) if not each.get("optional")]
    is_conditional: dict[str, bool] = {}
    for package in packages:
        for spelling, needs in package.get("dependencies", {}).items():
            name = canonicalize_name(spelling)
            is_marked = isinstance(needs, list) or (isinstance(needs, dict) and "markers" in needs)
            is_conditional[name] = is_marked and is_conditional.get(name, True)

    def line(package: dict[str, Any]) -> str:
        name, source, markers = package["name"], package.get("source", {}), package.get("markers", "")
        if isinstance(markers, dict):
            by_group = [markers.get(group) for group in package.get("groups", markers)]
            markers = " or ".join(f"({each})" for each in by_group) if all(by_group) else ""
        if source.get("type") == "git":
            name = from_vcs(name, "git", source["url"], source["resolved_reference"], source.get("subdirectory"))
        elif source.get("type") in ("directory", "file", "url"):
            name = f"{name} @ {_as_url(source['url'], path.parent)}"
        return _marked(name, markers)

    listed = [each for each in packages if "groups" in each or not is_conditional.get(canonicalize_name(each["name"]))]
    sources = [each.get("source", {}) for each in packages]
    lines = (*_index_lines(each["url"] for each in sources if each.get("type") == "legacy"), *map(line, listed))
    readings = with_project([Requirements(path.parent, lines, constraints=_version_ranges(packages))])
    return PackageList(readings, allowed_pythons(table.get("metadata", {}).get("python-versions", "")))


def read_pylock(path: Path, python: str) -> PackageList:
    """Its default groups, and no extra, for that full version of Python.

    Packages are asked for by version, and not by file, since `pip lock` lists the wheels of one Python only.
    """
    lock, folder = pylock.Pylock.from_dict(read_toml(path)), path.parent
    environment: dict[str, str | frozenset[str]] = {
        "python_version": ".".join(python.split(".")[:2]),
        "python_full_version": python,
        "implementation_version": python,
        "dependency_groups": frozenset(lock.default_groups or ()),
    }
    packages = [each for each in lock.packages if not each.marker or each.marker.evaluate(environment, "lock_file")]

    def url_of(file: pylock.PackageWheel | pylock.PackageSdist | pylock.PackageArchive) -> str:
        return _as_url(file.path or file.url or "", folder)

    def line(package: pylock.Package) -> str:
        if vcs := package.vcs:
            url = _as_url(vcs.url or vcs.path or "", folder)
            return from_vcs(package.name, vcs.type, url, vcs.commit_id, vcs.subdirectory)
        if directory := package.directory:
            return f"{package.name} @ {_as_url(directory.path, folder)}"
        if package.archive:
            return f"{package.name} @ {url_of(package.archive)}"
        if package.version:
            return f"{package.name}=={package.version}"
        raise ValueError(f"{package.name} has no version")

    urls = [url_of(file) for each in packages for file in [*(each.wheels or ()), each.sdist] if file]
    folders = dict.fromkeys(f"--find-links {url.rpartition('/')[0]}" for url in urls if url.startswith("file:"))
    lines = (*_index_lines(each.index for each in packages), *folders, *map(line, packages))
    return PackageList([Requirements(folder, lines, is_complete=True)], lock.requires_python or SpecifierSet())


def read_pipfile_lock(path: Path) -> PackageList:
    table = json.loads(path.read_bytes())

    def line(name: str, entry: dict[str, Any]) -> str:
        if "git" in entry:
            name = from_vcs(name, "git", entry["git"].removeprefix("git+"), entry["ref"], entry.get("subdirectory"))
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


def locked_versions(path: Path) -> tuple[str, ...]:
    """A constraint for each package of a TOML lock, whether or not its own tool would take that file."""
    table = read_toml(path)
    return _version_ranges(table.get("package") or table.get("packages", []))


def _version_ranges(locked: Iterable[dict[str, Any]]) -> tuple[str, ...]:
    """A constraint for each package. It is a range where several versions are locked, for different Pythons."""
    versions = defaultdict(list)
    for package in (each for each in locked if "version" in each):
        versions[package["name"]].append(Version(package["version"]))
    return tuple(
        f"{name}=={found[0]}" if len(found) == 1 else f"{name}>={min(found).public},<={max(found).public}"
        for name, found in versions.items()
    )


def _index_lines(indexes: Iterable[str | None]) -> list[str]:
    """Options that name the private indexes. The public one is left to the user's settings, which may mirror it."""
    own = dict.fromkeys(index for index in indexes if index and index.rstrip("/") != PUBLIC_INDEX.rstrip("/"))
    return [f"--extra-index-url {index}" for index in own]


def _as_url(place: str, folder: Path) -> str:
    return place if "://" in place else (folder / place).resolve().as_uri()


def _marked(requirement: str, markers: str | None) -> str:
    return f"{requirement} ; {markers}" if markers else requirement
