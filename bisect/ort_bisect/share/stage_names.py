"""Chooses what stages, models and workloads are called in a report or bundle."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import PureWindowsPath

from ort_bisect.share.known_words import WORD, is_known, is_word_of_reports
from ort_common.sentences import Field, Privacy, Sentence, Statement
from ort_harness.plan import Plan, StagePlan
from ort_profiles.records import Result, Run
from ort_profiles.slices import Profile
from ort_profiles.text import map_strings


def stage_aliases(
    run: Run | None, plans: Sequence[Plan], profiles: Sequence[Profile], *, hide_names: bool
) -> dict[str, str]:
    """The names that may not leave, each with its alias."""
    public = {stage.name for plan in plans if plan.builtin for stage in plan.stages}
    stages = [name for name in dict.fromkeys(_stages(run, plans, profiles)) if name not in public]
    if not hide_names:
        chosen = {each.name for plan in plans for each in plan.stages if not _is_named_after_its_file(each)}
        return _without_folders([name for name in stages if name not in chosen])
    files = [_stem(plan.name) for plan in plans if not plan.builtin and plan.name != "command"]
    aliases: dict[str, str] = {}
    for noun, names in (("stage", stages), ("workload", files)):
        unused = (alias for number in count(1) if (alias := f"{noun}{number}") not in names)
        for name in names:
            if name not in aliases and not is_word_of_reports(name):
                aliases[name] = next(unused)
    return aliases


def _stages(run: Run | None, plans: Sequence[Plan], profiles: Sequence[Profile]) -> Iterator[str]:
    yield from (stage.name for plan in plans for stage in plan.stages)
    yield from (stage for sample in (run.samples if run else []) for stage in sample.stages)
    for profile in profiles:
        yield from (label.stage for label in profile.labels if label.stage)
        yield from (*profile.context.providers, *profile.context.calls)
    if run and run.result:
        # A session that could not be made was never timed or profiled, so only sentences name it.
        yield from _stages_in_sentences(run.result)


def _stages_in_sentences(result: Result) -> list[str]:
    stages: list[str] = []

    def gather(_: str, text: str) -> str:
        if isinstance(text, Sentence):
            stages.extend(_stage_fields(text.source))
        return text

    map_strings(gather, result)
    return stages


def _stage_fields(source: Statement | Field, placeholder: str = "") -> Iterator[str]:
    if isinstance(source, Statement):
        for name, inner in source.fields.items():
            yield from _stage_fields(inner, name)
    elif placeholder == "stage" and source.privacy is Privacy.NAME:
        yield source.text


def _is_named_after_its_file(stage: StagePlan) -> bool:
    """Only the endings need be alike: `record` spells a file's name plainly, and lets equal models share a file."""
    stem = _stem(stage.model or "")
    own, of_file = (WORD.findall(each.rpartition("-")[2]) for each in (stage.name, stem))
    return stage.name == stem or ("-" in stem and own == of_file)


def _without_folders(stages: Sequence[str]) -> dict[str, str]:
    """A program's models of one file name are told apart as `FOLDER-STEM`, and either part may hold dashes."""
    endings = Counter(name.rpartition("-")[2] for name in stages)
    aliases: dict[str, str] = {}
    for name in stages:
        start, _, ending = name.rpartition("-")
        is_another_session = ending.isdecimal() and start in stages
        is_usual = all(map(is_known, WORD.findall(start)))
        if endings[ending] > 1 and not is_usual and not is_another_session:
            aliases[name] = f"folder{len(aliases) + 1}-{ending}"
    return aliases


def _stem(path: str) -> str:
    return PureWindowsPath(path).stem
