"""A result as it may be shared. Each record is built anew from the fields that are allowed."""

from typing import Any

from ort_bisect.share.allowed import only
from ort_bisect.share.harmless_options import is_harmless
from ort_bisect.share.redaction import Redactor
from ort_common.sentences import HIDDEN, Privacy
from ort_profiles.records import (
    CandidateLevel,
    CheckResult,
    ComparedFigures,
    Finding,
    Remedy,
    Result,
    Step,
    SuspectCommit,
)
from ort_profiles.text import map_strings

UNTESTABLE = "could not be built or run"


def safe_result(result: Result, redactor: Redactor) -> Result:
    """The names of its profiles are left for the caller to add."""
    return only(
        result,
        "verdict builds processes checks",
        summary=redactor.sentence(result.summary),
        steps=[_safe_step(step, redactor) for step in result.steps],
        findings=[_safe_finding(finding, redactor) for finding in result.findings],
        notes=[redactor.sentence(note) for note in result.notes],
        candidates=[_safe_candidate(candidate, redactor) for candidate in result.candidates],
        sides=result.sides and tuple(map(redactor.candidate, result.sides)),
        comparisons=[_safe_table(table, redactor) for table in result.comparisons],
        remedies=[_safe_remedy(remedy, redactor) for remedy in result.remedies],
        check_results=[_safe_check(check, redactor) for check in result.check_results],
        best=result.best and redactor.candidate(result.best),
        suspects=[_safe_suspect(suspect, redactor) for suspect in result.suspects],
    )


def _safe_check(check: CheckResult, redactor: Redactor) -> CheckResult:
    candidate, text = redactor.candidate(check.candidate), redactor.sentence(check.text)
    return only(check, "name status covered total is_required", candidate=candidate, text=text)


def _safe_step(step: Step, redactor: Redactor) -> Step:
    good, bad = redactor.candidate(step.last_good), redactor.candidate(step.first_bad)
    return only(step, "ratio interval stop is_bound", last_good=good, first_bad=bad, note=redactor.sentence(step.note))


def _safe_finding(finding: Finding, redactor: Redactor) -> Finding:
    """Its figures repeat its text, so they are left out if all of that is private."""
    figures = {} if finding.text.privacy is Privacy.PRIVATE else finding.figures
    return only(
        finding,
        "kind share",
        subject=redactor.sentence(finding.subject),
        text=redactor.sentence(finding.text),
        advice=redactor.sentence(finding.advice),
        figures={
            key: map_strings(lambda _, text: redactor.sentence(text), figure, change_key=redactor.name)
            for key, figure in figures.items()
        },
    )


def _safe_candidate(level: CandidateLevel, redactor: Redactor) -> CandidateLevel:
    return only(
        level,
        "kind ratio interval sha256 value first_token rank python outputs_differ failures marks",
        name=redactor.candidate(level.name),
        subject=redactor.text(level.subject),
        wheel=level.wheel and redactor.candidate(level.wheel),
        untestable=level.untestable and UNTESTABLE,
    )


def _safe_table(table: ComparedFigures, redactor: Redactor) -> ComparedFigures:
    rows = [only(row, "unit good bad ratio interval alone", name=redactor.name(row.name)) for row in table.rows]
    return ComparedFigures(redactor.name(table.good), redactor.name(table.bad), rows)


def _safe_remedy(remedy: Remedy, redactor: Redactor) -> Remedy:
    """Its code repeats its settings, so that is left out if any of them is private."""
    settings = _safe_settings(remedy.settings, redactor)
    code = "\n".join(map(redactor.text, remedy.code.splitlines())) if settings == remedy.settings else ""
    text = redactor.sentence(remedy.text)
    return only(remedy, "kind release ratio interval costs", text=text, settings=settings, code=code)


def _safe_settings(settings: dict[str, Any], redactor: Redactor, prefix: str = "") -> dict[str, Any]:
    """`settings` has the keys and tables of a workload file."""
    safe: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            safe[key] = _safe_settings(value, redactor, prefix="env." if key == "env" else "")
        else:
            values = value if isinstance(value, list) else [value]
            safe[redactor.name(key)] = value if all(is_harmless(prefix + key, each) for each in values) else HIDDEN
    return safe


def _safe_suspect(suspect: SuspectCommit, redactor: Redactor) -> SuspectCommit:
    return only(
        suspect,
        "commit pull_requests weight",
        subject=redactor.text(suspect.subject),
        reason=redactor.text(suspect.reason),
        first_bad=redactor.candidate(suspect.first_bad),
    )
