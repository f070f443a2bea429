"""Puts what the experiments showed into remedies, and into notes on what else was tried."""

from collections.abc import Iterator, Sequence

from ort_bisect.candidates.candidate import Candidate
from ort_bisect.candidates.pythons import dotted
from ort_bisect.change import Change, Goal
from ort_bisect.explain.cost_finding import rough_share
from ort_bisect.explain.settings import Setting
from ort_bisect.measure.trial import Trial
from ort_bisect.remedies import paste
from ort_bisect.remedies.checks import Effect, RemedyCheck
from ort_bisect.remedies.costs import Cost, Costs
from ort_bisect.remedies.of_releases import ReleaseSearch
from ort_bisect.remedies.of_settings import SettingSearch
from ort_bisect.verdict.wording import rounded
from ort_common.devices import CPU
from ort_common.sentences import NOTHING, Sentence, joined, listed, named, public, say
from ort_harness.workload.session_code import as_python
from ort_profiles.records import Remedy
from ort_profiles.units import in_unit


def setting_remedy(search: SettingSearch, setting: Setting, check: RemedyCheck) -> Remedy:
    effect, ran, change, costs = search.effects[setting], search.ran, check.change, search.costs(setting)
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
        text=joined([text, _about_the_costs(costs, check.costs.baseline)]),
        costs=_ratios(costs),
        settings=paste.as_workload_keys(setting.changes),
        ratio=effect.ratio,
        interval=effect.interval,
        code=paste.as_c(setting.changes) if paste.is_native(ran) else as_python(setting.changes, providers),
    )


def release_remedy(search: ReleaseSearch, release: Candidate, check: RemedyCheck, package: str | None) -> Remedy:
    """`package` is None for a program that uses the C library."""
    effect, python = search.effects[release], search.trial(release).python
    change, costs = check.change, search.costs(release)
    is_first = effect.is_cure and search.follows_an_ill_one(release)
    does = say("is the first release that is well again") if is_first else _does(effect)
    sentences = [
        say("{release} {does}: {outcome}.", release=named(release), does=does, outcome=_outcome(effect, change))
    ]
    sentences.append(_about_the_costs(costs, check.costs.baseline))
    if python != change.bad.python:
        usual, used = (public(dotted(each)) for each in (change.bad.python, python))
        sentences.append(say("It has no wheel for Python {usual}, and ran on {used}.", usual=usual, used=used))
    return Remedy(
        kind="release",
        text=joined([*sentences, _about_the_newest(search, release, change.goal)]),
        costs=_ratios(costs),
        release=release.name,
        ratio=effect.ratio,
        interval=effect.interval,
        code=f"pip install {package}=={release}" if package else f"// Link against libonnxruntime {release}.",
    )


def _ratios(costs: Costs) -> dict[str, float]:
    return {name: cost.ratio for name, cost in costs.items()}


def _about_the_costs(costs: Costs, baseline: Trial) -> Sentence:
    if not costs:
        return say("What it costs in other metrics could not be measured.")
    risen = [_rise(each) for each in costs.values() if each.has_risen]
    others = _one_of([public(each.metric.noun) for each in costs.values() if not each.has_risen])
    if not risen:
        return say("Against {baseline}, no cost was seen in {others}.", baseline=named(baseline), others=others)
    rises = say("Its cost, against {baseline}: {rises}.", baseline=named(baseline), rises=joined(risen, "; "))
    return joined([rises, say("None was seen in {others}.", others=others) if others else NOTHING])


def _one_of(names: Sequence[Sentence]) -> Sentence:
    return joined([listed(names[:-1]), *names[-1:]], " or ")


def _rise(cost: Cost) -> Sentence:
    before, after = (public(in_unit(each, cost.metric.unit)) for each in (cost.before, cost.before + cost.added))
    return say(
        "{noun} {goes} from {before} to {after} ({ratio})",
        noun=public(cost.metric.noun),
        goes=say("goes") if cost.is_sure else say("seems to go"),
        before=before,
        after=after,
        ratio=_times(cost.ratio),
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
    elif effect and effect.harm:
        state = say("costs more than it wins: {rise}", rise=_rise(effect.harm))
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
    if effect.keeps_change_of_outputs:
        return say("{result}, but with the outputs of {bad}", result=result, bad=named(change.bad))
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


def setting_notes(search: SettingSearch, check: RemedyCheck) -> Iterator[Sentence]:
    change = check.change
    if not search.has_sessions:
        yield say("The program made no session that could be seen, so no setting was tried.")
        return
    good, bad, back = named(change.good), named(change.bad), search.all_set_back
    if back and (effect := search.effects.get(back)) and effect.ratio and not (effect.helps or effect.harm):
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
    harmful = {setting: effect.harm for setting, effect in search.effects.items() if effect.harm}
    for setting, harm in harmful.items():
        yield say(
            "No remedy, because it costs more than it wins: with {setting}, {rise}.",
            setting=setting.words,
            rise=_rise(harm),
        )
    if search.help_both:
        yield say("No remedy, because {good} gains as much: {settings}.", good=good, settings=_listed(search.help_both))
    for setting in search.unsettled:
        hint = say("This may help, but there was too much noise to confirm it: {setting}.", setting=setting.words)
        yield joined([hint, _about_the_costs(search.costs(setting), check.costs.baseline)])
    if search.helping:
        return
    mentioned = [back, *changing, *harmful, *search.help_both, *search.unsettled, *search.withheld]
    if in_vain := [setting for setting in search.tried if setting not in mentioned]:
        yield say("No setting that was tried on {bad} helps: {settings}.", bad=bad, settings=_listed(in_vain))
    if search.withheld or not search.is_finished:
        yield say(
            "The time for remedies ran out before every setting was settled. A longer --max-time gives them more."
        )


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
    if release in search.effects and (harm := search.effects[release].harm):
        return say("cost more than they win, as {rise}", rise=_rise(harm))
    if search.is_ill(release):
        return say("were tried, and are not well either")
    if search.looks_well[release]:
        return say("look well, but could not be confirmed")
    return say("could not be installed or run")


def _listed(settings: Sequence[Setting]) -> Sentence:
    return listed(setting.words for setting in settings)
