"""Two ways to call git: `query` reads what is on disk, and `run` may write or reach a server."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from ort_builds.child import child
from ort_builds.errors import Unavailable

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
_SETTINGS = ["gc.auto=0", "maintenance.auto=false", "core.hooksPath=/dev/null", "core.fsmonitor=false"]


class GitFailed(Exception):
    """Git's own words for what went wrong."""


def environment() -> dict[str, str]:
    """This process's variables, for a program that may call git and has nobody to ask."""
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES} | _UNATTENDED


def query(git_dir: Path, *arguments: str) -> str:
    _require_git()
    import git  # Fails on import where git is missing, and searches over releases do without it.

    try:
        output = git.Git().execute(
            ["git", f"--git-dir={git_dir}", *arguments],
            env=_UNATTENDED | {"GIT_NO_LAZY_FETCH": "1"},
            with_extended_output=False,
            as_process=False,
            stdout_as_string=False,
        )
    except git.GitCommandError as error:
        raise GitFailed(without_credentials(error.stderr.strip())) from None
    assert isinstance(output, bytes)
    return output.decode(errors="replace")


def run(folder: Path, *arguments: str, stdin: str = "", timeout: float | None = None) -> str:
    _require_git()
    command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with child(command, cwd=folder, env=environment(), encoding="utf-8", errors="replace", **pipes) as process:
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise GitFailed(f"no answer in {timeout:g} seconds") from None
    if process.returncode:
        raise GitFailed(without_credentials(" ".join(errors.split())) or f"git ended with {process.returncode}")
    return str(output)


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]+@", "", text)


def _require_git() -> None:
    if not shutil.which("git"):
        raise Unavailable("git is needed to search commits. Install it, or give --releases-only.")
