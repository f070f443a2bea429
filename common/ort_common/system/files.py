"""Locks that end with their process, and what a file's status says."""

import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    from ort_common.system import windows
else:
    import fcntl


def lock(descriptor: int, *, shared: bool = False, wait: bool = True) -> None:
    """Locks an open file until it is closed. Without `wait`, raises `BlockingIOError` if another holds it."""
    if sys.platform == "win32":
        windows.lock(descriptor, shared=shared, wait=wait)
    else:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))


def open_lock_of_folder(folder: Path) -> int:
    """A descriptor to `lock`, for writing into a folder alone. It leaves no file behind."""
    if sys.platform == "win32":
        # Windows locks only files. This one is removed when the last process closes it.
        return os.open(folder / ".ort-bisect-lock", os.O_CREAT | os.O_RDWR | os.O_TEMPORARY)
    return os.open(folder, os.O_RDONLY)


def remove_tree(folder: Path, *, ignore_errors: bool = False) -> None:
    """Windows will not remove a file that is read-only, as git's objects are."""
    if sys.platform == "win32":
        for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
            with suppress(OSError):
                if not os.access(path, os.W_OK) and not path.is_symlink():
                    path.chmod(stat.S_IWRITE)
    shutil.rmtree(folder, ignore_errors)


def folder_of_all_users() -> Path:
    return Path(os.environ.get("PUBLIC") or Path.home()) if sys.platform == "win32" else Path("/tmp")


def is_own(path: Path) -> bool:
    """Whether this user made it. On Windows, each user has a folder of their own for temporary files."""
    return sys.platform == "win32" or path.stat().st_uid == os.getuid()


def changed_ns(path: Path) -> int:
    """When the file was last written or put there. On Windows, `st_ctime` is only the time of its creation."""
    found = path.stat()
    return max(found.st_ctime_ns, found.st_mtime_ns) if sys.platform == "win32" else found.st_ctime_ns
