"""Opens the file that a report or bundle goes into. It is written whole, and over nothing of the user's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from boltons.fileutils import atomic_save

from ort_bisect.errors import BadRequest
from ort_bisect.share.report.seal import is_sealed
from ort_bisect.share.report.trace import is_trace
from ort_builds.cache.entries import fingerprint
from ort_profiles.bundle import is_whole_bundle

_LARGEST_REPORT = 64 << 20


@contextmanager
def open_output(path: Path, store: Path) -> Iterator[IO[bytes]]:
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise BadRequest(f"There is no folder {target.parent}. Make it, or choose another place for {path.name}.")
    _require_ours(path, store)
    with atomic_save(str(target), part_file=f".ort-bisect-{os.getpid()}.part", overwrite_part=True) as file:
        assert file
        yield file
        # A check of random weights can take hours.
        _require_ours(path, store)


def origin_mark(file: Path | int, store: Path) -> bytes:
    """Ties a bundle to this very file and store, so that a copy or one from another store is not taken for ours."""
    return fingerprint(os.stat(file).st_ino, store.stat().st_ino).encode()  # noqa: PTH116  It may be a descriptor.


def _require_ours(path: Path, store: Path) -> None:
    if not path.exists():
        return
    if not (path.is_file() and (is_trace(path) or is_whole_bundle(path, origin_mark(path, store)) or _is_report(path))):
        raise BadRequest(
            f"{path} exists, and is neither an unedited report nor a bundle that was written there from this store. "
            "It was left as it is: name a new file to write."
        )


def _is_report(path: Path) -> bool:
    """Whether it is an unedited report, or empty, as `mktemp` leaves it."""
    if path.stat().st_size > _LARGEST_REPORT:
        return False
    content = path.read_bytes()
    return not content or is_sealed(content)
