"""What a command was asked, into the store and out again."""

from argparse import ArgumentError, ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from ort_bisect.options import Options
from ort_profiles.errors import BadData
from ort_profiles.records import RunSetup


@dataclass(frozen=True)
class Question:
    candidates: Sequence[str]
    options: Options

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self, enc_hook=str))


def read_question(setup: RunSetup) -> Question:
    try:
        stored = setup.question or _of_schema_1(setup.arguments)
        question = msgspec.convert(stored, Question, strict=False, dec_hook=lambda _, path: Path(path))
    except (msgspec.ValidationError, ArgumentError) as error:
        raise BadData(f"The run's options cannot be read ({error}). Share its profiles with --profile.") from error
    return Question(question.candidates, replace(question.options, device=setup.device, metric=setup.metric))


def _of_schema_1(arguments: list[str]) -> dict[str, Any]:
    """The first release kept only the command line. These are the options that its plans do not hold."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name in ("find-fix", "releases-only"):
        parser.add_argument(f"--{name}", action="store_true")
    for name in ("threads", "python", "cuda-libs", "repo", "build-command", "build-in", "scheduler", "max-builds"):
        parser.add_argument(f"--{name}")
    for name, field in {"wheels": None, "archives": None, "build-flag": "build_flags", "patch": "patches"}.items():
        parser.add_argument(f"--{name}", dest=field, action="append")
    parser.add_argument("--min-effect", type=lambda text: float(text.removesuffix("%")))
    given, rest = parser.parse_known_args(arguments[1 : arguments.index("--") if "--" in arguments else None])
    return {"candidates": rest, "options": {name: value for name, value in vars(given).items() if value is not None}}
