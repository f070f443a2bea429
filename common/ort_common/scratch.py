"""Scratch folders. One that a killed command left behind is removed when the next is made beside it."""

import errno
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ort_common.system import IS_WINDOWS
from ort_common.system.files import is_own, lock, remove_tree

PREFIX = "ort-bisect-"
DISK_IS_FULL = (errno.ENOSPC,) if IS_WINDOWS else (errno.ENOSPC, errno.EDQUOT)
LEAST_ROOM_BYTES = 256 * 1024


class NoScratchSpace(Exception):
    """A folder for scratch files is full, or cannot be written to."""

    def __init__(self, folder: Path, error: OSError) -> None:
        super().__init__(
            f"cannot write scratch files in {folder}: {error.strerror}. "
            "Free some space there, or set TMPDIR to another folder."
        )


@contextmanager
def scratch_folder(within: Path) -> Iterator[Path]:
    """A new, private folder that lasts as long as the block. Its owner holds a lock in it, which dies with it."""
    _sweep(within)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=within))
    try:
        # The lock file gets its name once it is held. Windows cannot rename an open file, but can link to it.
        with (folder / ".starting").open("wb") as held:
            with suppress(OSError):  # Where files cannot be locked, nobody may take the owner for dead.
                lock(held.fileno())
                (os.link if IS_WINDOWS else os.rename)(folder / ".starting", _lock_file(folder))
            yield folder
    finally:
        _remove(folder)


@contextmanager
def command_scratch() -> Iterator[None]:
    """Within the block, all that `tempfile` makes lies in one `scratch_folder`. Child processes keep their TMPDIR."""
    earlier = tempfile.tempdir
    # `tempfile` would silently pass over a TMPDIR that it cannot write to.
    root = Path(os.environ.get("TMPDIR") or tempfile.gettempdir()).absolute()
    _sweep(root)  # Abandoned folders may be what fills it.
    require_room(root)
    with scratch_folder(root) as folder:
        tempfile.tempdir = str(folder)
        try:
            yield
        finally:
            tempfile.tempdir = earlier


def require_room(folder: Path) -> None:
    """Raises `NoScratchSpace` if the folder is full. What a process left in a full folder says nothing about it."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(LEAST_ROOM_BYTES))
    except OSError as error:
        raise NoScratchSpace(folder, error) from None


def _lock_file(folder: Path) -> Path:
    """Named after the machine, since a lock on a shared disk may not be seen from another."""
    return folder / f".in-use-on-{socket.gethostname()}"


def _sweep(within: Path) -> None:
    """Removes this user's scratch folders whose lock nobody holds."""
    for folder in within.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if not folder.is_symlink() and is_own(folder):
                with _lock_file(folder).open("r+b") as file:
                    lock(file.fileno(), wait=False)
                _remove(folder)


def _remove(folder: Path) -> None:
    """The lock file goes last, so that a later command finishes a removal that is cut short."""
    with suppress(OSError):
        for entry in set(folder.iterdir()) - {_lock_file(folder)}:
            if entry.is_dir() and not entry.is_symlink():
                remove_tree(entry)
            else:
                entry.unlink()
        remove_tree(folder)
