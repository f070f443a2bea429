"""What the machine or container that builds has to offer."""

import json
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_builds.cache.entries import Cache
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.source.steps.shell import Shell, StepFailed, shared_copy

PROBE = Path(__file__).with_name("probe.py")


@dataclass(frozen=True)
class Host:
    platform: str
    python: str
    python_headers: bool
    path: str
    cc: str | None
    cxx: str | None
    gcc: str | None
    gxx: str | None
    compiler_chosen: bool
    """The user set CXX."""
    variables: dict[str, str]
    ccache: str | None
    git: str | None
    patch: str | None
    cuda: str | None
    cudnn: str | None
    cupti: bool
    cuda_home: str | None
    cudnn_home: str | None
    tensorrt_home: str | None


def wrapper(build_in: str | None) -> list[str]:
    try:
        return shlex.split(build_in or "")
    except ValueError as error:
        raise BadCandidate(f"--build-in is not a command: {error}. Quote it as for a shell.") from None


def probe(python: Path, wrapped_by: Sequence[str], cache: Cache) -> Host:
    output = _output([*wrapped_by, python, "-I", shared_copy(PROBE, cache)], cache)
    for line in output.splitlines():
        if line.startswith('{"platform"'):
            return Host(**json.loads(line))
    where = " inside --build-in" if wrapped_by else ""
    raise Unavailable(f"{python} does not run{where} ({_end_of(output)}). Choose another with --python.")


def check_wrapper(wrapped_by: Sequence[str], cache: Cache) -> None:
    shared = shared_copy(PROBE, cache)
    output = _output([*wrapped_by, "cat", shared], cache)
    if shared.read_text("utf-8") not in output:
        raise Unavailable(
            f"--build-in cannot read the cache ({_end_of(output)}). "
            f"It must run the command that follows it, with {cache.root} mounted at the same path."
        )


def _output(command: Sequence[str | Path], cache: Cache) -> str:
    with TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        with suppress(StepFailed):
            Shell(cache, log).run(command, cache.root)
        return log.read_text("utf-8", errors="replace").partition("\n")[2]


def _end_of(output: str) -> str:
    return " ".join(output.split())[-300:] or "it printed nothing"
