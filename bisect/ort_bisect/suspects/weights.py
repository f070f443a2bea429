"""A commit's weight is a mixture: an even share if it can change the wheel, plus a share of each clue that fits it.

The clues get a fixed part of the whole. That bounds what they can cost when they mislead: about
-log2(1 - EVIDENCE_SHARE) builds. A setting that was measured to help takes its part first, and the findings take
theirs of what is left.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from ort_bisect.suspects.clues import Clue, clue_for, clues_for_remedy
from ort_bisect.suspects.operators import SHARED
from ort_bisect.suspects.reach import provider, reaches_wheel
from ort_builds.history import Commit, Repository
from ort_common.devices import CPU, DEVICES, Device
from ort_profiles.records import Finding, Remedy

EVIDENCE_SHARE = 0.6
OUT_OF_REACH = 0.01
"""The weight of a commit that seems unable to change the wheel, beside one that can."""
SUBJECT_SCORE = 0.5
MAX_FINDINGS = 8


@dataclass(frozen=True)
class Suspect:
    commit: Commit
    weight: float
    reason: str
    is_pointed_at: bool
    """Whether a clue fits it."""


def weigh(
    repo: Repository,
    commits: Sequence[Commit],
    device_name: str,
    findings: Sequence[Finding],
    remedies: Sequence[Remedy] = (),
) -> list[Suspect]:
    """A weight for each commit, from its own change. Where a path runs backwards, that is the change being undone."""
    device, changed = DEVICES[device_name], repo.changed_paths(commits)
    reaching = [[path for path in changed[commit.id] if reaches_wheel(path, device)] for commit in commits]
    even = [1 if paths else OUT_OF_REACH for paths in reaching]
    reasons = [
        "can change the wheel" if paths else f"seems to change nothing in a {device} wheel" for paths in reaching
    ]
    pointed = [0.0] * len(commits)
    strongest = [0.0] * len(commits)
    for clues in _find_clues(repo, commits, device, findings, remedies):
        share = EVIDENCE_SHARE * (1 - sum(pointed)) / max(1, sum(importance for _, importance in clues))
        for clue, importance in clues:
            fits = _fits(clue, commits, reaching, device)
            scores = [score for score, _ in fits]
            if not any(scores):
                continue
            # A clue that fits nothing well gives part of its share back.
            per_score = share * importance * min(1, max(scores)) / sum(scores)
            for index, (score, reason) in enumerate(fits):
                pointed[index] += score * per_score
                if score * per_score > strongest[index]:
                    strongest[index], reasons[index] = score * per_score, reason
    per_even = (1 - sum(pointed)) / (sum(even) or 1)
    return [
        Suspect(commit, share * per_even + extra, reason, is_pointed_at=extra > 0)
        for commit, share, extra, reason in zip(commits, even, pointed, reasons, strict=True)
    ]


def _find_clues(
    repo: Repository, commits: Sequence[Commit], device: Device, findings: Sequence[Finding], remedies: Sequence[Remedy]
) -> tuple[list[tuple[Clue, float]], list[tuple[Clue, float]]]:
    """The clues of remedies, and those of findings, each with an importance from its share or its rank."""
    folders = ["onnxruntime/core/optimizer"]
    for each in device.chain:
        if each.build.has_kernels:
            folders += [f"onnxruntime/core/providers/{each.folder}", f"onnxruntime/contrib_ops/{each.folder}"]

    def sources(words: Sequence[str]) -> dict[str, str]:
        pattern = "|".join(word for word in words if re.fullmatch(r"\w+", word))
        ends = (*commits[:1], *commits[-1:]) if pattern else ()
        return {path: text for end in ends for path, text in repo.files_matching(end, pattern, folders).items()}

    measured = [clue for remedy in remedies for clue in clues_for_remedy(remedy, sources)]
    clues = [(clue, finding) for finding in findings[:MAX_FINDINGS] if (clue := clue_for(finding, sources))]
    return (
        [(clue, 1 / rank**2) for rank, clue in enumerate(measured, 1)],
        [(clue, min(1, max(0, finding.share or 1 / rank))) for rank, (clue, finding) in enumerate(clues, 1)],
    )


def _fits(
    clue: Clue, commits: Sequence[Commit], reaching: Sequence[list[str]], device: Device
) -> list[tuple[float, str]]:
    @cache
    def file_score(path: str) -> float:
        # GPU kernels borrow only their checks and shapes from the CPU's.
        is_borrowed = device.is_gpu and provider(path) == CPU.folder
        return clue.file_score(path) * (SHARED if is_borrowed else 1)

    fits = []
    for commit, paths in zip(commits, reaching, strict=True):
        scores = [file_score(path) for path in paths]
        score = math.hypot(*scores) if clue.adds_up else max(scores, default=0.0)
        reason = f"touches {clue.about} ({max(paths, key=file_score).rpartition('/')[2]})" if score else ""
        if paths and re.search(clue.subject, commit.subject, re.IGNORECASE):
            score += SUBJECT_SCORE
            reason = reason or f"its subject suggests {clue.about}"
        fits.append((score, reason))
    return fits
