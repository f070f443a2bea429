"""Why memory, load time and the like changed: the parts that moved most, and the settings that close their gaps."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ort_bisect.explain.causes import Causes, Part
from ort_bisect.explain.experiments import Experiments
from ort_bisect.explain.gaps import CLOSES, BothSides, GapSearch, Narrowing, full_samples, readings, usual_levels
from ort_bisect.explain.settings import FIXED_MALLOC
from ort_bisect.measure.metric import FigureMetric
from ort_bisect.measure.trial import Sides
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.gains import as_gain
from ort_profiles.records import Finding
from ort_profiles.units import in_unit

UNKNOWN = "unknown"
LEAST_PART = 0.2
"""Of the whole change."""
_SUBJECTS = {
    "library": "ONNX Runtime's library itself",
    "malloc": "malloc",
    "workload": "the workload's own code",
    "session": "making the session anew",
    "spinning": "threads that spin while idle",
    "threads": "the thread pools",
}


def rough_share(share: float) -> str:
    """To the nearest 5%."""
    return f"{5 * round(20 * share)}%"


@dataclass(frozen=True)
class CostFinder:
    experiments: Experiments
    metric: FigureMetric
    causes: Causes
    sides: Sides
    """The well side is the better one."""
    profiles: Comparison | None
    """Its good side is the better one."""
    is_gain: bool

    def findings(self) -> list[Finding]:
        """Largest first."""
        samples = full_samples(self.sides, self.experiments.sampler.log)
        if not all(samples):
            return []
        whole = unexplained = usual_levels(self.metric.total, samples).gap
        parts = self.causes.parts(readings(samples[1][-1]), self.sides.ill.workload.plan)
        gaps = [(usual_levels(part.value, samples).gap, part) for part in parts]
        findings = []
        with TemporaryDirectory(prefix="ort-bisect-") as scratch:
            for gap, part in sorted(gaps, key=lambda each: -each[0]):
                if whole > 0 and min(gap, unexplained) >= LEAST_PART * whole:
                    search = GapSearch(self.experiments, self.metric, self.sides, part.value, Path(scratch))
                    findings.append(self._finding(part, search, gap / whole))
                    unexplained -= gap
        return findings

    def _finding(self, part: Part, search: GapSearch, share_of_whole: float) -> Finding:
        usual, share, evidence = search.usual, min(1, share_of_whole), []
        figures: dict[str, Any] = {"part": part.words, "good": round(usual.better), "bad": round(usual.worse)}
        if found := search.narrowing(part.settings):
            subject = found.setting.cause
            share *= 1 - max(0, found.levels.gap) / usual.gap
            evidence.append(f"With {self._under(found)}")
            figures |= {"good_with_switch": round(found.levels.better), "bad_with_switch": round(found.levels.worse)}
            if not found.setting.edit:
                figures["settings"] = asdict(found.setting.changes)
        else:
            subject = part.otherwise if search.is_complete else ""
            if search.in_vain:
                evidence.append(f"The gap stays with {', or '.join(each.words for each in search.in_vain)}.")
        if part.is_resident and (freed := search.narrowing([FIXED_MALLOC])):
            subject = subject if found else FIXED_MALLOC.cause
            evidence.append(f"That memory was freed, and malloc keeps it: with {self._under(freed)}")
        if part.detail and self.profiles:
            evidence.append(part.detail(self.profiles))

        earlier, later = self._oldest_first(self._shown(usual))
        moved = f"{part.words} went from {earlier} to {later}."
        it = "It" if share_of_whole >= CLOSES else f"About {rough_share(share_of_whole)} of it"
        lead = (
            f"{it} is {_SUBJECTS.get(subject, f'the {subject}')}: {moved}" if subject else moved[0].upper() + moved[1:]
        )
        text = " ".join(filter(None, [lead, *evidence]))
        finding = Finding(self.causes.kind, subject or UNKNOWN, text, "", round(share, 3), figures)
        return as_gain(finding) if self.is_gain else finding

    def _under(self, narrowing: Narrowing) -> str:
        on_each = [f"{level} on {side}" for level, side in zip(self._shown(narrowing.levels), self.sides, strict=True)]
        return f"{narrowing.setting.words}, it is {' and '.join(self._oldest_first(on_each))}."

    def _shown(self, levels: BothSides) -> list[str]:
        return [in_unit(level, self.metric.unit) for level in levels]

    def _oldest_first(self, better_first: Sequence[str]) -> list[str]:
        return list(reversed(better_first) if self.is_gain else better_first)
