"""The answer of `trend`: where each release stands, what changes at it, and which one to use."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from statistics import median

from ort_bisect.candidates.pythons import dotted
from ort_bisect.change import Change
from ort_bisect.check_names import CheckName
from ort_bisect.measure.bounds import TooSlow
from ort_bisect.measure.phases import PhaseTime, phase_of
from ort_bisect.measure.trial import Trial
from ort_bisect.narrow.survey import ReleaseSurvey
from ort_bisect.search import Answer, Found
from ort_bisect.search.comparison import PairComparison
from ort_bisect.verdict import wording
from ort_bisect.verdict.checks import check_results, unchecked_sentence
from ort_bisect.verdict.outcome import Outcome, as_step
from ort_common.sentences import Sentence, Template, joined, listed, named, node_name, public, reason, say
from ort_harness.runner.common.decoders import FIRST_TOKEN, NEXT_TOKEN
from ort_profiles.records import CandidateLevel, CheckResult, CheckStatus, Result, Step

FAILS, FAILS_AT_TIMES, RUNS_AGAIN = "fails", "fails at times", "runs again"
OUTPUTS_CHANGE, OUTPUTS_CHANGE_BACK = "outputs change", "outputs change back"
NOT_MEASURED = "not measured"
NAMED_OUTPUTS = 3


@dataclass(frozen=True, kw_only=True)
class Trend(Outcome):
    """What `trend` returns. Its `candidates` are all the releases, oldest first."""

    unit: str
    """Of the candidates' values: `ns`, `bytes` or empty."""


class TrendVerdict:
    def __init__(self, survey: ReleaseSurvey) -> None:
        self._survey, self._log, self._goal, self._metric = survey, survey.log, survey.goal, survey.goal.metric
        self._line, self._running, preferred = survey.line, survey.running, survey.by_preference()
        preferred = list(filter(survey.is_sampled_enough, preferred))
        self._standings = survey.standings(preferred)
        self._ranks = dict.fromkeys(preferred, 1)
        if self._standings:
            self._ranks = {trial: self._standings.ranks[self._line.index(trial)] for trial in preferred}
        elif self._goal.is_about_outputs:
            self._ranks = {trial: 2 if self._differing(trial) else 1 for trial in preferred}
        self._ranking = sorted(preferred, key=self._ranks.__getitem__)
        self._needs_same_outputs = CheckName.OUTPUTS in self._goal.required
        self._best = next(filter(self._may_be_advised, self._ranking), None)
        self._unmeasured = [each for each in survey.releases if each not in self._running and not self._fails(each)]
        self._workload = wording.workload_name(survey.releases[0].workload.plan)

    def result(self) -> Result:
        marks: defaultdict[Trial, list[str]] = defaultdict(list)
        steps = []
        for trial, step in (*self._steps_in_figures(), *self._steps_in_outputs(), *self._steps_in_failures()):
            marks[trial].append(str(step.note))
            is_about_outputs = step.note in (OUTPUTS_CHANGE, OUTPUTS_CHANGE_BACK)
            if step.ratio or (not self._goal.figure and is_about_outputs == self._goal.is_about_outputs):
                steps.append(step)
        is_settled = self._best and not self._survey.ran_out_of_time and not self._gaps_in_outputs()
        return Result(
            verdict="trend" if is_settled else "inconclusive",
            summary=joined(self._sentences()),
            steps=steps,
            notes=[*self._output_notes(), *self._failure_notes(), *self._python_notes(), *self._doubts()],
            candidates=[self._level(trial, marks[trial]) for trial in self._survey.releases],
            check_results=self._check_of_outputs(),
            best=self._best.candidate.name if self._best else None,
        )

    def _may_be_advised(self, trial: Trial) -> bool:
        return not (self._needs_same_outputs and self._differing(trial))

    def _check_of_outputs(self) -> list[CheckResult]:
        """That of the best release against the first, where the advice rests on it."""
        if not (self._best and self._needs_same_outputs) or self._running == [self._best]:
            return []
        change = Change(self._goal, self._running[0], self._best, Answer.NONE)
        return [each for each in check_results(change, [], self._log) if each.name == CheckName.OUTPUTS]

    def _gaps_in_outputs(self) -> list[CheckResult]:
        return [each for each in self._check_of_outputs() if each.status != CheckStatus.PASSED]

    def _fails(self, trial: Trial) -> bool:
        return bool(self._log.failures(trial)) or self._log.is_untestable(trial)

    def _differing(self, trial: Trial) -> frozenset[str]:
        return self._survey.changed_outputs(self._running[0], trial)

    def _change(self, one: Trial, other: Trial, size: Found | None = None) -> Change:
        if self._standings and not size:
            size = self._standings.between(self._line.index(one), self._line.index(other))
        return Change(self._goal, one, other, Answer.OPPOSITE if size and size.change < 0 else Answer.STEPS, size)

    def _steps_in_figures(self) -> Iterator[tuple[Trial, Step]]:
        figure = self._goal.figure
        is_time = figure and figure.is_speed and not figure.is_printed
        worse, better = ("slower", "faster") if is_time else ("worse", "better")
        for found in self._standings.steps if self._standings else ():
            before, after = (self._line[at] for at in found.gap)
            yield after, as_step(self._change(before, after, found), public(worse if found.change > 0 else better))

    def _steps_in_outputs(self) -> Iterator[tuple[Trial, Step]]:
        for before, after in pairwise(filter(self._survey.runs, self._line)):
            if after in self._running and self._survey.changed_outputs(before, after):
                mark = OUTPUTS_CHANGE if self._differing(after) else OUTPUTS_CHANGE_BACK
                yield after, as_step(Change(self._goal, before, after), public(mark))

    def _steps_in_failures(self) -> Iterator[tuple[Trial, Step]]:
        tried = [trial for trial in self._survey.releases if trial not in self._unmeasured]
        for before, after in pairwise(tried):
            if self._fails(before) != self._fails(after):
                mark = self._failure_mark(after) if self._fails(after) else RUNS_AGAIN
                yield after, as_step(Change(self._goal, before, after), public(mark))

    def _failure_mark(self, trial: Trial) -> str:
        if isinstance(error := self._log.why_untestable(trial), TooSlow):
            return error.mark
        return FAILS_AT_TIMES if self._log.have_run(trial) and self._log.failures(trial) else FAILS

    def _level(self, trial: Trial, marks: list[str]) -> CandidateLevel:
        if self._fails(trial):
            marks = list(dict.fromkeys([self._failure_mark(trial), *marks]))
        if trial in self._running[:1]:
            marks = [mark for mark in marks if mark != RUNS_AGAIN]
        level = CandidateLevel(
            trial.label,
            trial.candidate.kind,
            untestable=None if trial in self._running or not self._fails(trial) else str(self._failure(trial)),
            rank=self._ranks.get(trial),
            python=dotted(trial.python),
            outputs_differ=trial in self._running and bool(self._differing(trial)),
            failures=len(self._log.failures(trial)),
            marks=[NOT_MEASURED] if trial in self._unmeasured else marks,
        )
        figure = self._goal.figure
        if not figure or trial not in self._running:
            return level
        if not self._standings:
            return replace(level, value=self._log.typical(trial, lambda sample: sample.value), ratio=1.0)
        change = self._change(self._running[0], trial)
        value = figure.ratio(self._standings.as_measured(self._line.index(trial))) - figure.offset
        if phase_of(figure) == NEXT_TOKEN:
            level = replace(level, first_token=self._log.typical(trial, lambda s: s.figures.get(FIRST_TOKEN)) or None)
        return replace(level, value=max(0.0, round(value, 9)), ratio=change.ratio, interval=change.interval)

    def _failure(self, trial: Trial) -> Exception:
        return self._log.why_untestable(trial) or self._log.failures(trial)[-1]

    def _about_the_other_phase(self, best: Trial) -> Iterator[Sentence]:
        """A decoder is ranked by its next token, and another release may give the first one sooner."""
        if not (isinstance(self._metric, PhaseTime) and (other := self._metric.other_phase)):
            return
        levels = {trial: median(other.values_of(trial, self._log)) for trial in self._ranking}
        fastest = min(levels, key=levels.__getitem__)
        rounds = self._log.rounds(fastest, best)
        if rounds and PairComparison(*other.badness_by_side(rounds), self._goal.min_effect).looks_worse:
            yield say(
                "Its first token seems {ratio} times slower than that of {fastest}: rank by --metric first-token too.",
                ratio=public(wording.times(levels[best] / levels[fastest])),
                fastest=named(fastest),
            )

    def _sentences(self) -> Iterator[Sentence]:
        releases, ran_out_of_time = self._survey.releases, self._survey.ran_out_of_time
        if ran_out_of_time:
            yield say(
                "The time ran out before the ranking was settled, with {tried} of {count} releases tried.",
                tried=len(releases) - len(self._unmeasured),
                count=len(releases),
            )
        span = wording.between(releases[0], releases[-1])
        if not self._best:
            if self._ranking:
                yield say("No release {span} gives the first one's outputs without failing.", span=span)
            elif not ran_out_of_time:
                yield say("No release {span} has run {workload} without failing.", span=span, workload=self._workload)
            return
        best, first, newest, leader = self._best, self._running[0], self._running[-1], self._ranking[0]
        yield self._advice(best)(
            best=named(best),
            first=named(first),
            span=span,
            workload=self._workload,
            noun=public(self._metric.noun),
            percent=self._goal.percent,
        )
        yield from self._about_the_other_phase(best)
        yield from (unchecked_sentence(each, best) for each in self._gaps_in_outputs())
        if self._standings and self._ranks.get(newest, 1) > self._ranks[best]:
            yield wording.verdict(self._change(best, newest), self._log)
        elif self._standings and self._ranks.get(first, 1) > self._ranks[best]:
            yield wording.verdict(self._change(first, best), self._log)
        if self._standings and leader != best:
            faster = wording.changed(self._change(best, leader), self._log)
            yield say("{faster}, but its outputs differ from those of {first}.", faster=faster, first=named(first))
        elif self._differing(best):
            yield say(
                "But the outputs of {best} differ from those of {first}, so check them.",
                best=named(best),
                first=named(first),
            )

    def _advice(self, best: Trial) -> Template:
        if self._survey.ran_out_of_time or self._gaps_in_outputs():
            return Template("The best so far for {workload} is {best}.")
        if self._goal.is_about_outputs:
            return Template(
                "Use {best}: it is the newest release {span} that gives the outputs of {first} for {workload}."
            )
        if not self._goal.figure:
            return Template("Use {best}: it is the newest release {span} that never failed to run {workload}.")
        if best != self._ranking[0]:
            return Template(
                "Use {best} for {workload}: it ranks best of the releases {span} with the outputs of {first}."
            )
        return Template("Use {best} for {workload}: no release {span} is shown to beat its {noun} by {percent:g}%.")

    def _output_notes(self) -> Iterator[Sentence]:
        for names, group in groupby(self._running, key=self._differing):
            if names:
                yield say(
                    "On {releases}, these outputs differ from those of {first}: {outputs}.",
                    releases=_span(list(group)),
                    first=named(self._running[0]),
                    outputs=listed((say("'{name}'", name=node_name(name)) for name in sorted(names)), NAMED_OUTPUTS),
                )
        unstable = [self._log.unstable_outputs(trial) for trial in self._running]
        if unstable and (always := frozenset.intersection(*unstable)):
            outputs = listed(map(node_name, sorted(always)))
            yield say("These outputs change from run to run, and were not compared: {outputs}.", outputs=outputs)

    def _failure_notes(self) -> Iterator[Sentence]:
        stretches: list[list[Trial]] = []
        releases = self._survey.releases
        for before, trial in zip([None, *releases], releases, strict=False):
            if not self._fails(trial):
                continue
            if before and self._fails(before) and self._fail_alike(before, trial):
                stretches[-1].append(trial)
            else:
                stretches.append([trial])
        for stretch in stretches:
            yield say("On {releases}, {failure}.", releases=_span(stretch), failure=reason(self._failure(stretch[-1])))

    def _fail_alike(self, one: Trial, other: Trial) -> bool:
        return self._log.fails_like(one, other) or str(self._failure(one)) == str(self._failure(other))

    def _python_notes(self) -> Iterator[Sentence]:
        for old, new in pairwise(self._running):
            if old.python != new.python:
                yield joined(self._about_change_of_python(old, new))

    def _about_change_of_python(self, old: Trial, new: Trial) -> Iterator[Sentence]:
        yield say(
            "No Python runs them all: up to {old} it is {old_python}, from {new} {new_python}.",
            old=named(old),
            old_python=public(dotted(old.python)),
            new=named(new),
            new_python=public(dotted(new.python)),
        )
        bridge = self._survey.bridges.get(old)
        if not (bridge and self._survey.runs(bridge)):
            yield say("No release ran on both, so what changes there may come from Python or numpy.")
            return
        if self._standings:
            yield say(
                "Measured on both, {old} changes by {size}. That is taken out of later ratios and ranks.",
                old=named(old),
                size=wording.size(self._change(old, bridge, self._standings.across(self._line.index(old)))),
            )
        if self._survey.changed_outputs(old, bridge):
            yield say("Python or numpy alone changes the outputs of {old}.", old=named(old))

    def _doubts(self) -> Iterator[Sentence]:
        gaps = self._standings.unsettled if self._standings else []
        if places := [wording.between(self._line[older].candidate, self._line[newer]) for older, newer in gaps]:
            yield say("There may be a step {places}. `compare` on the two would tell.", places=joined(places, " or "))
        if self._standings and (resolution := self._standings.resolution) > 2 * self._goal.min_effect:
            yield say(
                "The figures were noisy, so releases up to {resolution:.0%} apart may share a rank. "
                "Close other programs, try --threads 1, or measure longer with the workload's `seconds`.",
                resolution=math.expm1(resolution),
            )
        if self._survey.ran_out_of_time:
            yield say("Raise --max-time, or give a narrower range.")


def _span(trials: list[Trial]) -> Sentence:
    return joined([named(trials[0]), named(trials[-1])], " to ") if len(trials) > 1 else named(trials[0])
