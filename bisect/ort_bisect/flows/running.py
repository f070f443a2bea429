"""`run`: finds what changed it."""

from dataclasses import replace

from ort_bisect.candidates import route
from ort_bisect.flows.narrowing import Located, Narrowing
from ort_bisect.job import Job
from ort_bisect.measuring.explain import Explainer, read_evidence
from ort_bisect.results import wording
from ort_bisect.results.outcome import Outcome, close_run, open_run
from ort_bisect.search.model import Answer
from ort_profiles.records import Result, Step

EXPLAINED_STEPS = 3


def run(job: Job, good: str, bad: str) -> Outcome:
    line = route.release_line(job, good, bad)
    ends = (line[0], line[-1])
    evidence = read_evidence(job)
    lab = open_run(job, "run", line)
    explainer = Explainer(lab, evidence)
    narrowing = Narrowing(lab, explainer, line)
    conclusion, steps = narrowing.run()
    if conclusion.answer == Answer.CREEP and conclusion.ends:
        steps = [Located(*ends, conclusion.ends, note=wording.creep(job))]
    if not steps:
        is_answer = conclusion.answer == Answer.NONE or (
            conclusion.answer == Answer.OPPOSITE and job.metric.name != "output"
        )
        explanation = explainer.explain(*ends, worse=False)
        summary = wording.no_step(job, conclusion, *ends)
        result = Result(
            "none" if is_answer else "inconclusive",
            summary,
            findings=explanation.findings,
            profiles=explanation.profiles,
        )
        return close_run(lab, result, narrowing.tried, [ends])

    explanations = [
        explainer.explain(step.good, step.bad, ratio=wording.ratio(job, step.found.change))
        for step in steps[:EXPLAINED_STEPS]
    ]
    findings = explanations[0].findings + [
        replace(finding, text=f"From {step.good} to {step.bad}: {finding.text}")
        for step, explanation in zip(steps[1:], explanations[1:], strict=False)
        for finding in explanation.findings
    ]
    for step in steps:
        failing, failing_end = (step.good, ends[0]) if job.options.find_fix else (step.bad, ends[1])
        lab.note_failure(failing)
        if lab.last_failure.get(failing) != lab.last_failure.get(failing_end):
            lab.note_failure(failing_end)
    for candidate in narrowing.tried:
        if candidate in lab.untestable and not candidate.commit:
            job.note(f"{candidate} was skipped: {str(lab.untestable[candidate]).rstrip('.')}.")
    if job.options.releases_only and not steps[0].note:
        job.note("To search the commits in between, leave out --releases-only.")
    result = Result(
        verdict="culprit" if steps[0].culprit else "range",
        summary=" ".join(_sentence(job, step) for step in steps),
        steps=[_step(job, step) for step in steps],
        findings=findings,
        profiles=explanations[0].profiles,
    )
    return close_run(lab, result, narrowing.tried, [(step.good, step.bad) for step in steps])


def _sentence(job: Job, step: Located) -> str:
    changed = wording.what_changed(job, step.found)
    if not step.culprit:
        return f"From {step.good} to {step.bad}, {changed}."
    preposition = "With" if step.culprit == step.bad.commit else "Without"
    return f'{preposition} commit {step.culprit.id[:10]}, "{step.culprit.subject}", {changed}.'


def _step(job: Job, step: Located) -> Step:
    note = step.note or (wording.UNCONFIRMED if not step.found.confirmed else "")
    if step.culprit and step.culprit != step.bad.commit:
        note = "That commit is in the history of the first end and not of the second, like a fix on a release branch. "
    if step.culprit and (numbers := job.repository.squashed_prs(step.culprit)):
        note += f"It squashes the pull requests {', '.join(f'#{number}' for number in numbers)}."
    ratio = wording.ratio(job, step.found.change) if job.metric.read else None
    return Step(step.good.name, step.bad.name, ratio, wording.ratio_interval(job, step.found), note.strip())
