"""What a command was asked, into the store and out again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import msgspec

from ort_bisect.options import Options
from ort_profiles.errors import BadData
from ort_profiles.records import RunSetup


@dataclass(frozen=True)
class Question:
    candidates: Sequence[str]
    options: Options

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self, enc_hook=lambda path: str(path.absolute())))


def read_question(setup: RunSetup) -> Question:
    try:
        stored = setup.question or _of_schema_1(setup.arguments)
        question = msgspec.convert(stored, Question, strict=False, dec_hook=lambda _, path: Path(path))
    except msgspec.ValidationError as error:
        raise BadData(f"The run's options cannot be read ({error}). Share its profiles with --profile.") from error
    return Question(question.candidates, replace(question.options, device=setup.device, metric=setup.metric))


def _of_schema_1(arguments: list[str]) -> dict[str, Any]:
    """The question of a run that stored only its command line: the options that its plans do not hold."""
    once = "min-effect threads python cuda-libs repo build-command build-in scheduler max-builds"
    many = {"--wheels": "wheels", "--archives": "archives", "--build-flag": "build_flags", "--patch": "patches"}
    known: list[click.Parameter] = [click.Option([f"--{name}"]) for name in once.split()]
    known += [click.Option(names, multiple=True) for names in many.items()]
    known += [click.Option([name], is_flag=True) for name in ("--find-fix", "--releases-only")]
    own = arguments[1 : arguments.index("--") if "--" in arguments else None]
    given = click.Command("", params=known).make_context("", own, ignore_unknown_options=True, resilient_parsing=True)
    options = {name: value for name, value in given.params.items() if value}
    options["min_effect"] = str(options.get("min_effect", Options.min_effect)).removesuffix("%")
    return {"candidates": given.args, "options": options}
