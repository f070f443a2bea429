"""Narrows a change over releases, then over prebuilt wheels, then over commits, for as long as each finds it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ort_bisect.candidates import route
from ort_bisect.candidates.building import Building
from ort_bisect.candidates.naming import Candidate
from ort_bisect.measuring.drive import Drive
from ort_bisect.measuring.explain import Explainer
from ort_bisect.measuring.lab import Lab
from ort_bisect.results import wording
from ort_bisect.search import Conclusion, Found
from ort_bisect.search.model import Answer
from ort_bisect.suspects import weigh
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import Commit
from ort_harness.errors import OutOfTime
from ort_profiles.records import Finding


@dataclass(frozen=True)
class Located:
    """A step, as narrow as it is known so far."""

    good: Candidate
    bad: Candidate
    found: Found
    culprit: Commit | None = None
    note: str = ""


class Narrowing:
    def __init__(self, lab: Lab, explainer: Explainer, line: list[Candidate]) -> None:
        self.lab, self.job, self.explainer = lab, lab.job, explainer
        self._line = line
        self.tried = list(line)
        """Every candidate that was laid out, oldest first."""
        self._buildings: dict[object, Building] = {}

    def run(self) -> tuple[Conclusion, list[Located]]:
        """The conclusion on the two ends, and every step that was found, largest first."""
        good, bad = self._line[0], self._line[-1]
        building = self._building(good, bad) if good.commit or bad.commit else None
        if good.commit and bad.commit:
            conclusion, steps = self._between_commits(good, bad)
        else:
            conclusion, steps = self._search(Drive(self.lab, self._line, building=building, essential=[good, bad]))
            if not self.job.options.releases_only:
                steps = [narrower for step in steps for narrower in self._narrow(step)]
        return conclusion, sorted(steps, key=lambda step: -abs(step.found.change))

    def _search(self, drive: Drive) -> tuple[Conclusion, list[Located]]:
        line = drive.candidates
        conclusion = drive.search()
        for note in wording.side_notes(self.job, conclusion, line):
            self.job.note(note)
        return conclusion, [Located(line[found.gap[0]], line[found.gap[1]], found) for found in conclusion.steps]

    def _narrow(self, step: Located) -> list[Located]:
        if not step.found.confirmed:
            return [replace(step, note=wording.UNCONFIRMED)]
        if step.good.python != step.bad.python:
            return [replace(step, note="The change comes with the Python version, not with ONNX Runtime.")]
        self.job.progress.say(f"Found a step from {step.good} to {step.bad}")
        try:
            path = route.commit_path(self.job, step.good, step.bad)
        except (Unavailable, BadCandidate) as error:
            self.job.note(f"To go on to the commits, mend this: {str(error).rstrip('.')}.")
            return [replace(each, note="Its commits could not be had.") for each in self._over_prebuilt(step, None)]
        return [narrower for each in self._over_prebuilt(step, path) for narrower in self._over_commits(each, path)]

    def _over_prebuilt(self, step: Located, path: Sequence[Commit] | None) -> list[Located]:
        wheels = route.prebuilt_between(self.job, step.good, step.bad, path)
        if not wheels:
            return [step]
        line = self._lay_out(step.good, wheels, step.bad)
        building = self._building(step.good, step.bad) if step.good.commit or step.bad.commit else None
        return self._search(Drive(self.lab, line, building=building))[1] or [step]

    def _over_commits(self, step: Located, whole_path: list[Commit]) -> list[Located]:
        path = self._part_of(whole_path, step)
        if len(path) < 2:
            return [replace(step, note="Both were built from one commit, so the difference is in how they were built.")]
        if self.job.budget.seconds_left <= 0:
            return [replace(step, note=wording.not_narrowed(Answer.OUT_OF_BUDGET, len(path) - 1))]
        try:
            conclusion, steps = self._search_commits(step.good, step.bad, path)
        except (Unavailable, BadCandidate) as error:
            self.job.note(f"To go on to the commits, mend this: {str(error).rstrip('.')}.")
            return [replace(step, note=wording.not_narrowed(Answer.UNTESTABLE, len(path) - 1))]
        narrower = [each for each in steps if each.culprit or each.found.gap != (0, len(path) - 1)]
        if narrower:
            self._note_remainder(step, narrower)
            return narrower
        broken = {candidate.name for candidate in self.lab.untestable}
        if conclusion.answer in (Answer.NONE, Answer.OPPOSITE) and broken & {path[0].id, path[-1].id}:
            measured = {sample.candidate for sample in self.lab.samples} - broken
            working = [commit for commit in path if commit.id in measured]
            return [replace(step, note=wording.broken_ends(working))]
        note = steps[0].note if steps else wording.not_narrowed(conclusion.answer, len(path) - 1)
        return [replace(step, note=note)]

    def _note_remainder(self, step: Located, parts: list[Located]) -> None:
        least = min(map(abs, step.found.interval or [0]))
        if least - sum(max(map(abs, part.found.interval or [0])) for part in parts) > self.job.min_effect:
            self.job.note(
                f"From {step.good} to {step.bad} the wheels differ by more, {wording.size(self.job, step.found)}. "
                "The rest is in smaller changes, or in how those wheels were built."
            )

    def _part_of(self, path: list[Commit], step: Located) -> list[Commit]:
        """An end that cannot be placed in history leaves that side of the path as it is."""
        places = [0, len(path) - 1]
        for side, candidate in enumerate((step.good, step.bad)):
            with suppress(Unavailable, BadCandidate, ValueError):
                places[side] = path.index(route.commit_of(self.job, candidate))
        return path[places[0] : places[1] + 1] if places[0] <= places[1] else path

    def _between_commits(self, good: Candidate, bad: Candidate) -> tuple[Conclusion, list[Located]]:
        path = route.commit_path(self.job, good, bad)
        if route.prebuilt_between(self.job, good, bad, path):
            whole = Located(good, bad, Found((0, 1), 0, None))
            steps = [each for each in self._over_prebuilt(whole, path) if each is not whole]
            steps = [narrower for step in steps for narrower in self._over_commits(step, path)]
            # Wheels from elsewhere may differ from local builds for reasons of their own. Then they are no guide.
            if steps and (
                all(step.good.commit and step.bad.commit for step in steps) or not self._can_build(good, bad)
            ):
                return Conclusion(Answer.STEPS), steps
        return self._search_commits(good, bad, path, essential=[good, bad])

    def _can_build(self, good: Candidate, bad: Candidate) -> bool:
        return self._building(good, bad).can_afford_another()

    def _search_commits(
        self, good: Candidate, bad: Candidate, path: list[Commit], essential: Sequence[Candidate] = ()
    ) -> tuple[Conclusion, list[Located]]:
        commits = [replace(Candidate.of_commit(commit), python=good.python) for commit in path]
        self._lay_out(good, commits, bad)
        building, changes = self._building(good, bad), route.changes(path)
        suspects = weigh(
            self.job.repository, changes, self.job.device, self._evidence(good, bad, building, len(changes))
        )
        drive = Drive(self.lab, commits, weights=[s.weight for s in suspects], building=building, essential=essential)
        try:
            conclusion, steps = self._search(drive)
        finally:
            building.keep_only([])
        located = []
        for step in steps:
            older, newer = step.found.gap
            if newer - older > 1 or not step.found.confirmed:
                undone = [changes[at] for at in range(older, newer) if changes[at] == path[at]]
                # A range that may hold only the undoing of a fix which both releases have is no answer.
                if all((route.counterpart(self.job, commit, path) or 0) <= newer for commit in undone):
                    located.append(replace(step, note=wording.commit_range(self.lab, step.found, commits, changes)))
            elif changes[older] == path[newer]:
                located.append(replace(step, culprit=path[newer]))
            else:
                located += self._past_release_branch(replace(step, culprit=path[older]), path, good, bad)
        if steps and not located:
            conclusion = Conclusion(Answer.UNFINISHED)
        return conclusion, list({(each.good, each.bad): each for each in located}.values())

    def _past_release_branch(self, step: Located, path: list[Commit], good: Candidate, bad: Candidate) -> list[Located]:
        """Leaving the old release's branch undoes its fixes. One that the new release has too explains nothing."""
        assert step.culprit
        place = route.counterpart(self.job, step.culprit, path)
        if place is None:
            return [step]
        for part in (path[place:], path[step.found.gap[1] : place]):
            if len(part) > 1:
                first, last = (
                    replace(Candidate.of_commit(commit, end.version), python=good.python)
                    for commit, end in ((part[0], good), (part[-1], bad))
                )
                conclusion, steps = self._search_commits(first, last, part)
                if conclusion.answer not in (Answer.NONE, Answer.OPPOSITE):
                    return steps
        return [step]

    def _evidence(self, good: Candidate, bad: Candidate, building: Building, commits: int) -> list[Finding]:
        if self.job.options.evidence or commits < 2:
            return self.explainer.given_evidence
        with suppress(OutOfTime):
            # On a cluster, building the ends first would cost a whole round.
            for end in (good, bad) if building.slots() == 1 else ():
                if end.commit and end not in self.lab.runtimes:
                    if not building.builder.cached(end.name):
                        building.announce(2 + (commits - 1).bit_length())
                    for outcome in building.obtain([end.name]):
                        self.lab.prepare(end, outcome)
        return self.explainer.explain(good, bad).findings

    def _lay_out(self, good: Candidate, between: Sequence[Candidate], bad: Candidate) -> list[Candidate]:
        at = self.tried.index(bad) if bad in self.tried else len(self.tried)
        self.tried[at:at] = [candidate for candidate in between if candidate not in self.tried]
        return [good, *between, bad]

    def _building(self, good: Candidate, bad: Candidate) -> Building:
        # The ends' versions choose the compiler and CUDA, so steps in different releases do not share a recipe.
        key = (good.python, good.version, bad.version)
        if key not in self._buildings:
            self._buildings[key] = Building(self.job, [good, bad])
            self.job.cleanup.enter_context(self._buildings[key].builder)
        return self._buildings[key]
