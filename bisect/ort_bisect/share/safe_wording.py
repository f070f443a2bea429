"""A result's sentences as they may be shared: the verdict, its notes and the findings."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ort_bisect.share.harmless_options import is_harmless_setting
from ort_bisect.share.public_words import words_in
from ort_bisect.share.redaction import Redactor, candidate_name
from ort_bisect.verdict.wording import A_PROGRAM, workload_name
from ort_harness.plan import Plan
from ort_profiles.findings import changed_setting
from ort_profiles.records import Finding, Remedy, Result, Run, SuspectCommit
from ort_profiles.text import map_texts

PRINTED_OUTPUTS = ("printed text", "printed numbers")
_TYPED_COMMAND = re.compile(r"run `ort-bisect .*? (--metric [\w-]+)(?: -- .*)?`", re.DOTALL)
"""A note may repeat the user's command line with another metric."""


def with_wording(safe: Run, stored: Result, plans: Sequence[Plan], redactor: Redactor) -> Result:
    """`safe` is the run without its sentences. No word of a command is shared, so neither is its script's name."""
    assert safe.result
    steps = zip(safe.result.steps, stored.steps, strict=True)
    candidates = zip(safe.result.candidates, stored.candidates, strict=True)
    result = replace(
        safe.result,
        steps=[replace(step, note=redactor.quoting_names(own.note)) for step, own in steps],
        candidates=[replace(each, subject=redactor.text(own.subject)) for each, own in candidates],
        findings=[_safe_finding(finding, redactor) for finding in stored.findings],
        remedies=[_safe_remedy(remedy, redactor) for remedy in stored.remedies],
        suspects=[_safe_suspect(suspect, redactor) for suspect in stored.suspects],
    )
    texts = [candidate.name[:10] for candidate in result.candidates] + [safe.setup.good[:10], safe.setup.bad[:10]]
    texts += {sample.candidate for sample in safe.samples}
    shared = words_in(repr((texts, safe.setup, result.steps, result.candidates, result.comparisons)))
    sentences = [stored.summary, *(_TYPED_COMMAND.sub(r"use \1", note) for note in stored.notes)]
    for name in (workload_name(plan) for plan in plans if plan.command):
        sentences = [re.sub(rf"(?<= ){re.escape(name)}(?![\w/-])", A_PROGRAM, text) for text in sentences]
    summary, *notes = (redactor.own_words(text, shared) for text in sentences)
    return replace(result, summary=summary, notes=notes)


def _safe_remedy(remedy: Remedy, redactor: Redactor) -> Remedy:
    return Remedy(
        kind=remedy.kind,
        text=redactor.quoting_names(remedy.text),
        settings=map_texts(redactor.text, remedy.settings),
        release=remedy.release,
        ratio=remedy.ratio,
        interval=remedy.interval,
        code="\n".join(map(redactor.quoting_names, remedy.code.splitlines())),
    )


def _safe_suspect(each: SuspectCommit, redactor: Redactor) -> SuspectCommit:
    subject, reason, step = redactor.text(each.subject), redactor.text(each.reason), candidate_name(each.first_bad)
    return SuspectCommit(each.commit, subject, each.pull_requests, each.weight, reason, step)


def _safe_finding(finding: Finding, redactor: Redactor) -> Finding:
    if finding.figures.get("printed") or finding.subject in PRINTED_OUTPUTS:
        return Finding(finding.kind, finding.subject, "What the program prints differs.")
    if finding.kind == changed_setting.KIND:
        finding = _without_private_values(finding, redactor)
    subject, figures = map_texts(redactor.name, (finding.subject, finding.figures))
    text, advice = redactor.quoting_names(finding.text), redactor.quoting_names(finding.advice)
    return Finding(finding.kind, subject, text, advice, finding.share, figures)


def _without_private_values(finding: Finding, redactor: Redactor) -> Finding:
    """A short value cannot be found by its look, so it is found by its place."""
    option, good, bad = (str(finding.figures.get(key, "")) for key in ("option", "good", "bad"))
    if all(is_harmless_setting(option, value, []) for value in (good, bad)):
        return finding
    before, after = (redactor.option_value(option, value) for value in (good, bad))
    return replace(
        finding,
        text=finding.text.replace(f"from {good} to {bad}", f"from {before} to {after}"),
        advice=finding.advice.replace(f"to {good} ", f"to {before} "),
        figures=finding.figures | {"good": before, "bad": after},
    )
