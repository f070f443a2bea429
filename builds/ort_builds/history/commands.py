"""Runs git, unattended."""

import os
import re
import shutil
import subprocess
import textwrap
from pathlib import Path
from typing import Any

from ort_builds.credentials import without_credentials
from ort_builds.errors import Unavailable
from ort_common.children import run_child
from ort_common.system import IS_WINDOWS

# Set inside git hooks and aliases, where they would point our commands at the user's repository.
_REPOSITORY_VARIABLES = {
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
}
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "false",
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "120",
}
_WITH_CREDENTIALS = re.compile(r"(https?://)([^/]*@)([^/]*/?)(.*)")
_lent: dict[str, str] = {}
"""The URLs that git is to use in place of those that `lend_credentials` gave."""
_SETTINGS = [
    "gc.auto=0",
    "maintenance.auto=false",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.longpaths=true",
]


class GitFailed(Exception):
    """Git's own words for what went wrong."""


def environment() -> dict[str, str]:
    """This process's variables, for a program that may call git and has nobody to ask."""
    inherited = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    return inherited | _own_variables()


def lend_credentials(url: str) -> str:
    """The URL to write into a repository, without its credentials. This process's gits get them by a variable."""
    if not (found := _WITH_CREDENTIALS.fullmatch(url)):
        return url
    scheme, userinfo, host, path = found.groups()
    # A submodule's URL may be relative to this one.
    _lent.setdefault(scheme + host, scheme + userinfo + host)
    _lent[scheme + host + path] = url
    return scheme + host + path


def _own_variables() -> dict[str, str]:
    variables, count = dict(_UNATTENDED), int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    for number, (bare, whole) in enumerate(list(_lent.items()), count):
        variables[f"GIT_CONFIG_KEY_{number}"] = f"url.{whole}.insteadOf"
        variables[f"GIT_CONFIG_VALUE_{number}"] = bare
        variables["GIT_CONFIG_COUNT"] = str(number + 1)
    return variables


def query(git_dir: Path, *arguments: str) -> str:
    """`run_offline` in a repository, without the last line's end."""
    return run_offline(Path(os.sep), f"--git-dir={git_dir.absolute()}", *arguments).removesuffix("\n")


def run_offline(folder: Path, *arguments: str, stdin: str = "") -> str:
    """Git's answer from what is on disk. It starts no other process and soon ends, so it needs no supervisor."""
    command, env = _git(folder, *arguments), environment() | {"GIT_NO_LAZY_FETCH": "1"}
    if not IS_WINDOWS:
        # GitPython can add variables, and cannot remove any.
        command = ["env", *(word for name in _REPOSITORY_VARIABLES for word in ("-u", name)), *command]
    with _start(command, stdin=subprocess.PIPE, env=env) as process:
        output, errors = process.communicate(stdin.encode())
    return _printed(process.returncode, output, errors)


def run(folder: Path, *arguments: str, stdin: str = "", timeout: float | None = None) -> str:
    """What git printed. It may use the network."""
    env = environment() | {"LANGUAGE": "C", "LC_ALL": "C"}
    try:
        done = run_child(_git(folder, *arguments), start=_start, env=env, input=stdin.encode(), timeout=timeout)
    except subprocess.TimeoutExpired:
        raise GitFailed(f"no answer in {timeout:g} seconds") from None
    return _printed(done.returncode, done.stdout, done.stderr)


def _git(folder: Path, *arguments: str) -> list[str]:
    if not shutil.which("git"):
        raise Unavailable("git is needed to search commits. Install it, or give --releases-only.")
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    return ["git", "-C", str(folder.absolute()), *settings, *arguments]


def _start(command: list[str], stdin: Any, stdout: Any = None, stderr: Any = None, **options: Any) -> Any:
    """`Popen` through GitPython, which always captures both outputs."""
    if IS_WINDOWS:  # There, GitPython can neither start a process for a job object nor do without a variable.
        return subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
    import git  # Fails on import where git is missing, and searches over releases do without it.

    started = git.Git().execute(command, istream=stdin, as_process=True, **options)
    process, started.proc = started.proc, None  # Its wrapper would end the process when collected.
    return process


def _printed(status: int, output: bytes, errors: bytes) -> str:
    if status:
        raise GitFailed(_cause(errors.decode(errors="replace")) or f"git ended with {status}")
    return output.decode(errors="replace")


def _cause(printed: str) -> str:
    """Git's first two errors. It repeats an error for each file and each retry, and adds hints."""
    lines = without_credentials(printed).splitlines()
    errors = [line for line in lines if line.startswith(("fatal:", "error:"))] or lines
    return " ".join(textwrap.shorten(line, 200) for line in list(dict.fromkeys(errors))[:2])
