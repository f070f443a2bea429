"""Which tests apply on Windows and macOS. Each pattern matches the start of a test's id, after `tests/`."""

import sys
from fnmatch import fnmatchcase

_ONLY_ON_LINUX = {
    "the built-in build and clusters are for Linux": [
        "builds/test_built_in.py",
        "builds/test_cluster*",
        "builds/test_compilation.py",
        "builds/test_lean.py",
        "builds/test_linking.py",
        "builds/test_toolchains.py",
    ],
    "the shim is for Linux": ["collectors/test_shim*", "collectors/*[[]*shim"],
    "only Linux adopts orphans": ["common/test_children.py"],
}
_NOT_ON_WINDOWS = {
    "it needs POSIX signals, limits or shell scripts": [
        "builds/test_build_command.py",
        "commands/test_faults.py",
        "common/test_scratch.py",
    ],
}


def reason_to_skip(test: str) -> str | None:
    tables = {"linux": [], "darwin": [_ONLY_ON_LINUX], "win32": [_ONLY_ON_LINUX, _NOT_ON_WINDOWS]}[sys.platform]
    for reason, patterns in (entry for table in tables for entry in table.items()):
        if any(fnmatchcase(test, f"tests/{pattern}*") for pattern in patterns):
            return reason
    return None
