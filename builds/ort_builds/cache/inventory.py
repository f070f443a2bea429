"""A list of a folder's files, by which damage to it is found later."""

import hashlib
import json
import os
from functools import cache
from pathlib import Path

from ort_common.system.files import changed_ns

FILE = ".inventory"


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def recent_sha256(path: Path) -> str:
    """`file_sha256`, remembered for as long as the file stays untouched."""
    return _sha256_at(path, changed_ns(path))


@cache
def _sha256_at(path: Path, _touched_at: int) -> str:
    return file_sha256(path)


def take_inventory(folder: Path) -> None:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    files = {
        str(path.relative_to(folder)): [(found := path.stat()).st_size, found.st_mtime_ns, recent_sha256(path)]
        for path in paths
        if path.is_file()
    }
    (folder / FILE).write_text(json.dumps(files), "utf-8")


def is_intact(folder: Path, *, thoroughly: bool = False) -> bool:
    """Whether the listed files are unchanged. Unless `thoroughly`, only those whose time has changed are read."""
    try:
        for name, (size, changed_at, sha256) in json.loads((folder / FILE).read_bytes()).items():
            found = (path := folder / name).stat()
            must_read = thoroughly or found.st_mtime_ns != changed_at
            if found.st_size != size or (must_read and recent_sha256(path) != sha256):
                return False
    except (OSError, ValueError):
        return False
    return True
