"""Why memory, load time and the like changed: the parts that moved most, and the settings that close their gaps."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ort_bisect.explain.causes import Causes, Part
from ort_bisect.explain.experiments import Experiments
from ort_bisect.explain.gaps import CLOSES, BothSides, GapSearch, Narrowing, readings, usual_levels, valued_samples
from ort_bisect.explain.profiler import time_per_item
from ort_bisect.explain.settings import FIXED_MALLOC, Setting
from ort_bisect.measure.metric import FigureMetric
from ort_bisect.measure.trial import Sides
from ort_common.sentences import NOTHING, Sentence, joined, named, public, say
from ort_common.system import IS_LINUX
from ort_profiles.findings.comparison import Comparison
from ort_profiles.findings.kinds import as_gain
from ort_profiles.records import Finding
from ort_profiles.text import map_strings
from ort_profiles.units import in_unit

UNKNOWN = "unknown"
FAR_SLOWER = 3
"""The few items of an experiment show no smaller ratio for sure."""
LEAST_PART = 0.2
"""Of the whole change."""
_SUBJECTS = {
    "library": "ONNX Runtime's library itself",
    "malloc": "malloc",
    "workload": "the workload's own code",
    "session": "making the session anew",
    "shapes": "work that is done once for each shape",
    "spinning": "threads that spin while idle",
    "threads": "the thread pools",
}


def rough_share(share: float) -> Sentence:
    """To the nearest 5%."""
    return public(f"{5 * round(20 * share)}%")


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
        samples = valued_samples(self.sides, self.experiments.sampler.log)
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
            cause = found.setting.cause
            share *= 1 - max(0, found.levels.gap) / usual.gap
            evidence.append(say("With {result}.", result=self._under(found)))
            figures |= {"good_with_switch": round(found.levels.better), "bad_with_switch": round(found.levels.worse)}
            if not found.setting.edit:
                figures["settings"] = map_strings(lambda _, value: public(value), asdict(found.setting.changes))
                evidence.append(self._against_using(found.setting))
        else:
            cause = part.otherwise if search.is_complete else ""
            if search.in_vain:
                settings = joined((each.words for each in search.in_vain), ", or ")
                evidence.append(say("The gap stays with {settings}.", settings=settings))
        if part.is_resident and IS_LINUX and (freed := search.narrowing([FIXED_MALLOC])):
            cause = cause if found else FIXED_MALLOC.cause
            evidence.append(
                say("That memory was freed, and malloc keeps it: with {result}.", result=self._under(freed))
            )
        if part.detail and self.profiles:
            evidence.append(part.detail(self.profiles))
        text = joined([self._lead(part, usual, cause, share_of_whole), *evidence])
        finding = Finding(self.causes.kind.name, public(cause or UNKNOWN), text, NOTHING, round(share, 3), figures)
        return as_gain(finding) if self.is_gain else finding

    def _against_using(self, setting: Setting) -> Sentence:
        """A warning, where a setting that closes the gap would pass for a cure and makes items far slower."""
        side = self.sides.ill
        with_it = self.experiments.looks(self.experiments.trial(side, setting))
        fastest, usual = (
            min((time_per_item(sample.figures) for sample in samples if sample.figures), default=0)
            for samples in (with_it, self.experiments.sampler.log.samples_of(side))
        )
        if not usual or fastest < FAR_SLOWER * usual:
            return NOTHING
        return say("That is no cure: it makes an item {ratio:.0f} times slower.", ratio=fastest / usual)

    def _lead(self, part: Part, usual: BothSides, cause: str, share_of_whole: float) -> Sentence:
        earlier, later = self._oldest_first(self._shown(usual))
        moved = say("{what} went from {earlier} to {later}.", what=part.words, earlier=earlier, later=later)
        if not cause:
            return say("The cause is not known: {moved}", moved=moved)
        subject = public(_SUBJECTS.get(cause, f"the {cause}"))
        if share_of_whole >= CLOSES:
            return say("It is {subject}: {moved}", subject=subject, moved=moved)
        return say(
            "About {share} of it is {subject}: {moved}", share=rough_share(share_of_whole), subject=subject, moved=moved
        )

    def _under(self, narrowing: Narrowing) -> Sentence:
        on_each = [
            say("{level} on {side}", level=level, side=named(side))
            for level, side in zip(self._shown(narrowing.levels), self.sides, strict=True)
        ]
        levels = joined(self._oldest_first(on_each), " and ")
        return say("{setting}, it is {levels}", setting=narrowing.setting.words, levels=levels)

    def _shown(self, levels: BothSides) -> list[Sentence]:
        return [public(in_unit(level, self.metric.unit)) for level in levels]

    def _oldest_first(self, better_first: Sequence[Sentence]) -> list[Sentence]:
        return list(reversed(better_first) if self.is_gain else better_first)
