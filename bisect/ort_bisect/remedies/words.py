"""Puts what the experiments showed into remedies, and into notes on what else was tried."""

from collections.abc import Iterator, Sequence

from ort_bisect.candidates.candidate import Candidate
from ort_bisect.candidates.pythons import dotted
from ort_bisect.change import Change, Goal
from ort_bisect.explain.cost_finding import rough_share
from ort_bisect.explain.settings import Setting
from ort_bisect.remedies import paste
from ort_bisect.remedies.checks import Effect
from ort_bisect.remedies.of_releases import ReleaseSearch
from ort_bisect.remedies.of_settings import SettingSearch
from ort_bisect.verdict.wording import rounded
from ort_harness.plan import CPU
from ort_profiles.records import Remedy


def setting_remedy(search: SettingSearch, setting: Setting, change: Change) -> Remedy:
    effect, ran = search.effects[setting], search.ran
    providers = next((got for name, got in ran.providers.items() if got and name in (setting.stages or [name])), [CPU])
    is_some = 0 < len(setting.stages) < len(ran.providers) and not change.bad.workload.plan.command
    where = f" in {_listed([f'stage {name!r}' for name in setting.stages])}" * is_some
    does = "is well again" if effect.is_cure else f"wins back about {rough_share(effect.won_back)} of it"
    text = f"With {setting.words}{where}, {change.bad} {does}: {_outcome(effect, change)}."
    if effect.control_ratio and change.goal.is_told_by_ratio(effect.control_ratio):
        text += f" On {change.good} that setting gives {rounded(effect.control_ratio)}x."
    return Remedy(
        kind="setting",
        text=text,
        settings=paste.as_workload_keys(setting.changes),
        ratio=effect.ratio,
        interval=effect.interval,
        code=paste.as_c(setting.changes) if paste.is_native(ran) else paste.as_python(setting.changes, providers),
    )


def release_remedy(search: ReleaseSearch, release: Candidate, change: Change, package: str | None) -> Remedy:
    """`package` is None for a program that uses the C library."""
    effect, python = search.effects[release], search.trial(release).python
    if effect.is_cure:
        does = "is the first release that is well again" if search.follows_an_ill_one(release) else "is well again"
    else:
        does = f"wins back about {rough_share(effect.won_back)} of it"
    sentences = [f"{release} {does}: {_outcome(effect, change)}."]
    sentences += [f"It has no wheel for Python {dotted(change.bad.python)}, and ran on {dotted(python)}."] * (
        python != change.bad.python
    )
    return Remedy(
        kind="release",
        text=" ".join([*sentences, _about_the_newest(search, release, change.goal)]),
        release=release.name,
        ratio=effect.ratio,
        interval=effect.interval,
        code=f"pip install {package}=={release}" if package else f"// Link against libonnxruntime {release}.",
    )


def _about_the_newest(search: ReleaseSearch, release: Candidate, goal: Goal) -> str:
    newest, effect = search.releases[-1], search.effects.get(search.releases[-1])
    if release == newest:
        return f"It is the {search.newest_words}."
    if effect and effect.helps:
        state = "is well too" if effect.is_cure else "wins back most of it"
        state += f" ({rounded(effect.ratio)}x)" if effect.ratio and goal.is_told_by_ratio(effect.ratio) else ""
    elif effect and effect.same_outputs is False:
        state = "gives other outputs"
    elif search.is_ill(newest):
        state = "is not well"
    elif search.looks_well.get(newest):
        state = "looked well too, which could not be confirmed"
    else:
        state = "could not be tried"
    return f"The {search.newest_words}, {newest}, {state}."


def _outcome(effect: Effect, change: Change) -> str:
    metric, good = change.goal.metric, change.good
    if change.goal.is_about_outputs:
        return f"it gives the same outputs as {good}"
    outputs = ", with the same outputs" if effect.same_outputs else ". Its outputs could not be compared"
    return (f"its {metric.noun} is {_against(effect, change)}" if effect.ratio else f"it runs as {good} does") + outputs


def _against(effect: Effect, change: Change) -> str:
    assert effect.ratio and effect.interval
    if not change.goal.is_told_by_ratio(effect.ratio):
        return f"{'back at' if effect.is_cure else 'still above'} that of {change.good}"
    low, high = map(rounded, effect.interval)
    return f"{rounded(effect.ratio)}x that of {change.good} (95% interval {low} to {high})"


def setting_notes(search: SettingSearch, change: Change) -> Iterator[str]:
    effects, noun = search.effects, change.goal.metric.noun
    if (back := search.all_set_back) and (effect := effects.get(back)) and effect.ratio and not effect.helps:
        yield f"Set back to {back.words}, the {noun} of {change.bad} is {_against(effect, change)}."
    if changing := [setting.words for setting, effect in effects.items() if effect.same_outputs is False]:
        yield f"No remedy, because the outputs change: {_listed(changing)}."
    if search.help_both:
        yield f"No remedy, because {change.good} gains as much: {_listed([each.words for each in search.help_both])}."
    if search.unsettled:
        promising = _listed([each.words for each in search.unsettled])
        yield f"This may help, but there was too much noise to confirm it in the time: {promising}."
    explained = [back, *search.help_both, *search.unsettled, *(s for s in effects if effects[s].same_outputs is False)]
    if not search.helping:
        if in_vain := [setting.words for setting in search.tried if setting not in explained]:
            yield f"No setting that was tried on {change.bad} helps: {_listed(in_vain)}."
        if not search.is_finished:
            yield "The time for remedies ran out before every setting was tried."


def release_notes(search: ReleaseSearch) -> Iterator[str]:
    """Where none was found well."""
    if not search.releases:
        return
    groups: dict[str, list[str]] = {}
    for release in (each for each in search.releases if each in search.looks_well):
        groups.setdefault(_state(search, release), []).append(release.name)
    sentences = [f"Later releases that {state}: {_listed(names)}." for state, names in groups.items()]
    newest = f"The {search.newest_words} is {search.releases[-1]}."
    yield " ".join([*sentences, newest] if sentences else ["There was no time to try later releases."])


def _state(search: ReleaseSearch, release: Candidate) -> str:
    if release in search.effects and search.effects[release].same_outputs is False:
        return "change the outputs"
    if search.is_ill(release):
        return "were tried, and are not well either"
    return "look well, but could not be confirmed" if search.looks_well[release] else "could not be installed or run"


def _listed(words: Sequence[str]) -> str:
    return ", ".join(words)
