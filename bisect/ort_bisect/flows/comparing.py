"""`compare`: measures candidates side by side, each against the first."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ort_bisect.candidates.building import Building
from ort_bisect.candidates.naming import Candidate
from ort_bisect.errors import BadRequest
from ort_bisect.job import Job
from ort_bisect.measuring.drive import Drive, refuse_untestable
from ort_bisect.measuring.explain import Explainer, Explanation
from ort_bisect.measuring.lab import Lab
from ort_bisect.results import wording
from ort_bisect.results.outcome import Outcome, close_run, open_run
from ort_bisect.search import Found, evidence
from ort_bisect.search.evidence import Judgement
from ort_bisect.search.model import Answer
from ort_harness.errors import OutOfTime
from ort_profiles.records import Result, Step

MOST_PAIRS = 150
VERDICTS_BY_WEIGHT = ("regression", "inconclusive", "improvement", "none")
VERDICTS = {Judgement.WORSE: "regression", Judgement.BETTER: "improvement", Judgement.SAME: "none"}


@dataclass(frozen=True)
class Judged:
    candidate: Candidate
    verdict: str
    sentence: str
    found: Found | None = None
    explanation: Explanation | None = None


def compare(job: Job, texts: Sequence[str]) -> Outcome:
    good, *others = candidates = _candidates(job, texts)
    lab = open_run(job, "compare", candidates)
    with suppress(OutOfTime):
        _prepare(lab, candidates)
    if not all(candidate in lab.runtimes for candidate in candidates):
        result = Result("inconclusive", "The budget ran out before every candidate was built. Raise it.")
        return close_run(lab, result, candidates, [(good, others[0])])
    judged = _judge_figures(lab, candidates) if job.metric.read else [_judge_outcome(lab, good, c) for c in others]
    explainer = Explainer(lab, [])
    judged = [_explained(explainer, good, each) for each in judged]
    ranked = sorted(
        judged, key=lambda each: (VERDICTS_BY_WEIGHT.index(each.verdict), -abs(each.found.change if each.found else 0))
    )
    steps = [_step(job, good, each) for each in ranked if each.verdict in ("regression", "improvement")]
    result = Result(
        verdict=ranked[0].verdict,
        summary=" ".join(each.sentence for each in judged),
        steps=sorted(steps, key=lambda step: -(step.ratio or 0)),
        findings=[
            replace(finding, text=f"{each.candidate}: {finding.text}") if len(others) > 1 else finding
            for each in ranked
            for finding in (each.explanation.findings if each.explanation else [])
        ],
        profiles=ranked[0].explanation.profiles if ranked[0].explanation else None,
    )
    if result.verdict == "inconclusive" and job.metric.read:
        job.note(wording.LESS_NOISE if job.budget.seconds_left > 0 else "Raise --max-time.")
    return close_run(lab, result, candidates, [(good, each.candidate) for each in ranked])


def _candidates(job: Job, texts: Sequence[str]) -> list[Candidate]:
    if len(texts) < 2:
        raise BadRequest("give two or more candidates. To compare two workloads, give one candidate twice.")
    named = job.pythons.for_comparing([job.candidate(text) for text in texts])
    if len({candidate.python for candidate in named}) > 1:
        job.note("No one Python runs all of these candidates, so Python and numpy differ between them too.")
    candidates: list[Candidate] = []
    for number, candidate in enumerate(named, 1):
        workload = len(job.plans) - 1 if candidates else 0
        is_repeat = any(earlier.name == candidate.name for earlier in candidates)
        suffix = " (bad workload)" if workload and number == 2 else f" ({number})"
        candidates.append(replace(candidate, workload=workload, suffix=suffix if is_repeat else ""))
    return candidates


def _prepare(lab: Lab, candidates: list[Candidate]) -> None:
    for candidate in candidates:
        if not candidate.commit:
            lab.prepare(candidate)
    commits = [candidate for candidate in candidates if candidate.commit]
    if commits:
        building = Building(lab.job, commits)
        with building.builder:
            if unbuilt := {each.name for each in commits if not building.builder.cached(each.name)}:
                building.announce(len(unbuilt))
            while commits and (outcomes := building.obtain([candidate.name for candidate in commits])):
                built = {outcome.commit: outcome for outcome in outcomes}
                for candidate in commits:
                    if candidate.name in built:
                        lab.prepare(candidate, built[candidate.name])
                commits = [candidate for candidate in commits if candidate.name not in built]
    refuse_untestable(lab, candidates)


def _judge_figures(lab: Lab, candidates: list[Candidate]) -> list[Judged]:
    job, good = lab.job, candidates[0]
    differences = {candidate: np.empty(0) for candidate in candidates[1:]}
    judgements = dict.fromkeys(differences, Judgement.UNDECIDED)
    with suppress(OutOfTime):
        while undecided := [c for c, judgement in judgements.items() if judgement == Judgement.UNDECIDED]:
            values = lab.block([good, *undecided], "compare", good)
            refuse_untestable(lab, candidates)
            assert values is not None
            for column, candidate in enumerate(undecided, 1):
                differences[candidate] = np.append(differences[candidate], values[:, column] - values[:, 0])
                judgements[candidate] = evidence.judge(differences[candidate], job.min_effect, most_pairs=MOST_PAIRS)
    judged = []
    for candidate, judgement in judgements.items():
        paired = differences[candidate]
        found = Found((0, 1), evidence.centre(paired), evidence.interval(paired)) if len(paired) else None
        claim = {
            Judgement.WORSE: f"{candidate} is worse than {good}",
            Judgement.BETTER: f"{candidate} is better than {good}",
            Judgement.SAME: f"{candidate} is not worse than {good} by {job.options.min_effect:g}%",
        }.get(judgement, f"The samples do not settle whether {candidate} is worse than {good}")
        measured = f": {job.metric.noun} is {wording.size(job, found)}" if found else ""
        judged.append(Judged(candidate, VERDICTS.get(judgement, "inconclusive"), f"{claim}{measured}.", found))
    return judged


def _judge_outcome(lab: Lab, good: Candidate, other: Candidate) -> Judged:
    conclusion = Drive(lab, [good, other], essential=[good, other]).search()
    is_crash = lab.job.metric.name == "crash"
    if conclusion.answer == Answer.STEPS and conclusion.steps[0].confirmed:
        if is_crash:
            lab.note_failure(other)
            return Judged(other, "regression", f"The workload fails on {other} and runs on {good}.")
        return Judged(other, "regression", f"The outputs of {other} differ from those of {good}.")
    if conclusion.answer == Answer.OPPOSITE and is_crash:
        return Judged(other, "improvement", f"The workload fails on {good} and runs on {other}.")
    verdict = "none" if conclusion.answer == Answer.NONE else "inconclusive"
    return Judged(other, verdict, wording.no_step(lab.job, conclusion, good, other))


def _explained(explainer: Explainer, good: Candidate, judged: Judged) -> Judged:
    job, other = explainer.job, judged.candidate
    ratio = wording.ratio(job, judged.found.change) if judged.found else None
    explanation = explainer.explain(good, other, ratio=ratio, worse=judged.verdict == "regression")
    judged = replace(judged, explanation=explanation)
    if not job.metric.read or all(finding.kind != "output-changed" for finding in explanation.findings):
        return judged
    # A faster wrong answer is no improvement. Two workloads, though, may be meant to give different answers.
    lowered = "none" if judged.verdict == "improvement" else judged.verdict
    verdict = "regression" if good.workload == other.workload else lowered
    return replace(judged, verdict=verdict, sentence=f"{judged.sentence} Its outputs differ.")


def _step(job: Job, good: Candidate, judged: Judged) -> Step:
    if not judged.found:
        return Step(good.name, judged.candidate.name, None, None)
    ratio, interval = wording.ratio(job, judged.found.change), wording.ratio_interval(job, judged.found)
    return Step(good.name, judged.candidate.name, ratio, interval)
