"""Runs uv, with the user's index and the cache's own store of unpacked wheels."""

import base64
import csv
import os
import re
from collections import defaultdict
from pathlib import Path

from uv import find_uv_bin

from ort_builds.cache.inventory import recent_sha256
from ort_builds.credentials import without_credentials
from ort_builds.errors import Unavailable
from ort_builds.index.catalog import Catalog
from ort_common.children import run_child
from ort_common.system.layout import SITE_PACKAGES


class InstallFailed(Exception):
    pass


def uv(catalog: Catalog, *arguments: object, use_index: bool = False) -> str:
    """Returns what uv printed."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("UV_INDEX_URL", "UV_EXTRA"))}
    env = inherited | catalog.config.uv_variables() | {"UV_CACHE_DIR": str(_store(catalog))}
    # uv would break a long URL across lines, and so hide its token from `without_credentials`.
    env["UV_NO_WRAP"] = "1"
    env["UV_PYTHON_DOWNLOADS"] = "never"
    command = [find_uv_bin(), "--no-config", "--no-progress", "--color=never", *map(str, arguments)]
    if use_index:
        command += [f"--find-links={folder.as_uri()}" for folder in catalog.folders]
    if catalog.offline or not use_index:
        command.append("--offline")
    done = run_child(command, env=env, encoding="utf-8", errors="replace")
    if done.returncode:
        said = " ".join(re.sub(r"(?m)^(?:Using |warning: ).*|[^\w\s!-~]", "", without_credentials(done.stderr)).split())
        # uv gives the root cause last, after paths that may be long.
        reason = said if len(said) <= 600 else f"{said[:300]} ... {said[-300:]}"
        if re.search("No space left|quota exceeded|Read-only file|Permission denied|Failed to fetch", said):
            raise Unavailable(f"cannot install into {catalog.cache.root}: {reason}")
        raise InstallFailed(reason)
    return str(done.stdout)


def install(catalog: Catalog, folder: Path, *arguments: object, use_index: bool = False) -> None:
    """`uv pip install`, of packages that land in `folder`.

    Installed files are hard links into uv's store, so damage done to one environment would reach every later one.
    """
    uv(catalog, "pip", "install", *arguments, use_index=use_index)
    if damaged := _damaged_files(folder):
        packages = sorted(set(damaged.values()))
        uv(catalog, "cache", "clean", *packages)
        # uv keeps a file for as long as any environment links to it.
        spoilt = {path.stat().st_ino for path in damaged if path.exists()}
        for path in _store(catalog).rglob("*"):
            if path.lstat().st_ino in spoilt and path.is_file():
                path.unlink()
        again = [f"--reinstall-package={name}" for name in packages]
        uv(catalog, "pip", "install", *arguments, *again, use_index=use_index)


def _store(catalog: Catalog) -> Path:
    return catalog.cache.entry("unpacked", "uv")


def _damaged_files(folder: Path) -> dict[Path, str]:
    """Those that are not as any wheel recorded them, with their package. Some packages overwrite each other."""
    claims: defaultdict[Path, dict[str, str]] = defaultdict(dict)
    for record in [*folder.glob("*.dist-info"), *folder.glob(f"{SITE_PACKAGES}/*.dist-info")]:
        for name, digest, *_ in filter(None, csv.reader((record / "RECORD").read_text("utf-8").splitlines())):
            if digest.startswith("sha256=") and not name.endswith(".pyc"):
                claims[record.parent / name][digest.removeprefix("sha256=")] = record.name.partition("-")[0]
    return {path: min(claim.values()) for path, claim in claims.items() if _digest(path) not in claim}


def _digest(path: Path) -> str | None:
    return base64.urlsafe_b64encode(bytes.fromhex(recent_sha256(path))).decode().rstrip("=") if path.is_file() else None
