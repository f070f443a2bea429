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
from ort_common.devices import CPU
from ort_common.sentences import Sentence, joined, listed, named, public, say
from ort_profiles.records import Remedy


def setting_remedy(search: SettingSearch, setting: Setting, change: Change) -> Remedy:
    effect, ran = search.effects[setting], search.ran
    providers = next(
        (got for name, got in ran.providers.items() if got and name in (setting.stages or [name])), [CPU.provider]
    )
    words = setting.words
    if 0 < len(setting.stages) < len(ran.providers) and not change.bad.workload.plan.command:
        stages = listed(say("stage '{name}'", name=named(name)) for name in setting.stages)
        words = say("{setting} in {stages}", setting=words, stages=stages)
    text = say(
        "With {setting}, {bad} {does}: {outcome}.",
        setting=words,
        bad=named(change.bad),
        does=_does(effect),
        outcome=_outcome(effect, change),
    )
    if effect.control_ratio and change.goal.is_told_by_ratio(effect.control_ratio):
        on_good = say(
            "On {good} that setting gives {ratio}.", good=named(change.good), ratio=_times(effect.control_ratio)
        )
        text = joined([text, on_good])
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
    is_first = effect.is_cure and search.follows_an_ill_one(release)
    does = say("is the first release that is well again") if is_first else _does(effect)
    sentences = [
        say("{release} {does}: {outcome}.", release=named(release), does=does, outcome=_outcome(effect, change))
    ]
    if python != change.bad.python:
        usual, used = (public(dotted(each)) for each in (change.bad.python, python))
        sentences.append(say("It has no wheel for Python {usual}, and ran on {used}.", usual=usual, used=used))
    return Remedy(
        kind="release",
        text=joined([*sentences, _about_the_newest(search, release, change.goal)]),
        release=release.name,
        ratio=effect.ratio,
        interval=effect.interval,
        code=f"pip install {package}=={release}" if package else f"// Link against libonnxruntime {release}.",
    )


def _does(effect: Effect) -> Sentence:
    if effect.is_cure:
        return say("is well again")
    return say("wins back about {share} of it", share=rough_share(effect.won_back))


def _times(ratio: float) -> Sentence:
    return public(f"{rounded(ratio)}x")


def _about_the_newest(search: ReleaseSearch, release: Candidate, goal: Goal) -> Sentence:
    newest, effect = search.releases[-1], search.effects.get(search.releases[-1])
    if release == newest:
        return say("It is the {newest}.", newest=search.newest_words)
    if effect and effect.helps:
        state = say("is well too") if effect.is_cure else say("wins back most of it")
        if effect.ratio and goal.is_told_by_ratio(effect.ratio):
            state = say("{state} ({ratio})", state=state, ratio=_times(effect.ratio))
    elif effect and effect.same_outputs is False:
        state = say("gives other outputs")
    elif search.is_ill(newest):
        state = say("is not well")
    elif search.looks_well.get(newest):
        state = say("looked well too, which could not be confirmed")
    else:
        state = say("could not be tried")
    return say("The {newest}, {release}, {state}.", newest=search.newest_words, release=named(newest), state=state)


def _outcome(effect: Effect, change: Change) -> Sentence:
    good = named(change.good)
    if change.goal.is_about_outputs:
        return say("it gives the same outputs as {good}", good=good)
    if effect.ratio:
        result = say("its {noun} is {level}", noun=public(change.goal.metric.noun), level=_against(effect, change))
    else:
        result = say("it runs as {good} does", good=good)
    if effect.same_outputs:
        return say("{result}, with the same outputs", result=result)
    return say("{result}. Its outputs could not be compared", result=result)


def _against(effect: Effect, change: Change) -> Sentence:
    assert effect.ratio and effect.interval
    good = named(change.good)
    if not change.goal.is_told_by_ratio(effect.ratio):
        return (
            say("back at that of {good}", good=good) if effect.is_cure else say("still above that of {good}", good=good)
        )
    low, high = (public(rounded(end)) for end in effect.interval)
    return say(
        "{ratio} that of {good} (95% interval {low} to {high})",
        ratio=_times(effect.ratio),
        good=good,
        low=low,
        high=high,
    )


def setting_notes(search: SettingSearch, change: Change) -> Iterator[Sentence]:
    good, bad, back = named(change.good), named(change.bad), search.all_set_back
    if back and (effect := search.effects.get(back)) and effect.ratio and not effect.helps:
        yield say(
            "Set back to {setting}, the {noun} of {bad} is {level}.",
            setting=back.words,
            noun=public(change.goal.metric.noun),
            bad=bad,
            level=_against(effect, change),
        )
    changing = [setting for setting, effect in search.effects.items() if effect.same_outputs is False]
    if changing:
        yield say("No remedy, because the outputs change: {settings}.", settings=_listed(changing))
    if search.help_both:
        yield say("No remedy, because {good} gains as much: {settings}.", good=good, settings=_listed(search.help_both))
    if search.unsettled:
        yield say(
            "This may help, but there was too much noise to confirm it in the time: {settings}.",
            settings=_listed(search.unsettled),
        )
    if search.helping:
        return
    mentioned = [back, *changing, *search.help_both, *search.unsettled]
    if in_vain := [setting for setting in search.tried if setting not in mentioned]:
        yield say("No setting that was tried on {bad} helps: {settings}.", bad=bad, settings=_listed(in_vain))
    if not search.is_finished:
        yield say("The time for remedies ran out before every setting was tried.")


def release_notes(search: ReleaseSearch) -> Iterator[Sentence]:
    """The note for a search that found no later release well."""
    if not search.releases:
        return
    groups: dict[Sentence, list[Sentence]] = {}
    for release in (each for each in search.releases if each in search.looks_well):
        groups.setdefault(_state(search, release), []).append(named(release))
    if not groups:
        yield say("There was no time to try later releases.")
        return
    tried = [
        say("Later releases that {state}: {names}.", state=state, names=listed(names))
        for state, names in groups.items()
    ]
    newest = say("The {newest} is {release}.", newest=search.newest_words, release=named(search.releases[-1]))
    yield joined([*tried, newest])


def _state(search: ReleaseSearch, release: Candidate) -> Sentence:
    if release in search.effects and search.effects[release].same_outputs is False:
        return say("change the outputs")
    if search.is_ill(release):
        return say("were tried, and are not well either")
    if search.looks_well[release]:
        return say("look well, but could not be confirmed")
    return say("could not be installed or run")


def _listed(settings: Sequence[Setting]) -> Sentence:
    return listed(setting.words for setting in settings)
