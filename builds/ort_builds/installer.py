"""Runs uv, with the user's index and the cache's own store of unpacked wheels."""

import os
import re
import subprocess

from uv import find_uv_bin

from ort_builds.catalog import Catalog
from ort_builds.child import child
from ort_builds.errors import Unavailable


class InstallFailed(Exception):
    pass


def uv(catalog: Catalog, *arguments: object, use_index: bool = False) -> str:
    """Returns what uv printed."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("UV_INDEX_URL", "UV_EXTRA"))}
    env = inherited | catalog.config.uv_variables() | {"UV_CACHE_DIR": str(catalog.cache.entry("unpacked", "uv"))}
    command = [find_uv_bin(), "--no-config", "--no-progress", "--color=never", *map(str, arguments)]
    if use_index:
        command += [f"--find-links={folder.as_uri()}" for folder in catalog.folders]
    if catalog.offline or not use_index:
        command.append("--offline")
    with child(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, errors="replace") as process:
        printed, errors = process.communicate()
    if process.returncode:
        reason = " ".join(re.sub(r"(?m)^Using .*|[^\w\s!-~]", "", errors).split())[:600]
        if re.search("No space left|quota exceeded|Read-only file|Permission denied|Failed to fetch", reason):
            raise Unavailable(f"cannot install into {catalog.cache.root}: {reason}")
        raise InstallFailed(reason)
    return str(printed)
