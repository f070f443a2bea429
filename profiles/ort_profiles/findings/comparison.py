"""Two profiles side by side, and what counts as a change between them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from ort_common.sentences import NOTHING, Sentence, named, public, say
from ort_profiles.findings.kind import FindingKind
from ort_profiles.findings.mix import mixes
from ort_profiles.findings.side import LEAST_AT_ONCE, Cost, Node, Side
from ort_profiles.records import Finding
from ort_profiles.slices import Profile
from ort_profiles.units import duration

LEAST_STRETCH = 1.5
"""Profiling itself adds less to operators' times."""
MATERIAL = 0.03
"""A change of less than this part of an item's time is no finding."""
SHRINK = say("`ort-bisect shrink` cuts the model down to the few nodes that show this.")
TIMELINE = say("`ort-bisect report` draws both timelines.")

OfSide = TypeVar("OfSide")
FindingFigure = Sentence | float | Sequence[Sentence | float | None] | Mapping[str, float] | None


@dataclass(frozen=True)
class Operator:
    """The nodes of one type in one stage. Types outlast the renaming that fusions do."""

    stage: str | None
    op_type: str
    good: list[Node]
    bad: list[Node]

    @cached_property
    def costs(self) -> tuple[Cost, Cost]:
        return Cost.total(node.cost for node in self.good), Cost.total(node.cost for node in self.bad)

    @cached_property
    def gained(self) -> int:
        """How many more nodes the bad side has."""
        if any(not node.name for node in (*self.good, *self.bad)):
            # Nameless nodes can be counted only by their calls, which a loop multiplies on both sides alike.
            return round(self.costs[1].calls - self.costs[0].calls)
        return len(self.bad) - len(self.good)

    @cached_property
    def same_nodes(self) -> list[tuple[Node, Node]]:
        """Those that both sides have, on inputs of the same sizes. Their element types may differ."""
        earlier = {(node.name, node.provider): node for node in self.good if node.name}
        pairs = ((earlier.get((node.name, node.provider)), node) for node in self.bad)
        return [
            (good, bad) for good, bad in pairs if good and (not (good.shapes and bad.shapes) or good.sizes & bad.sizes)
        ]

    @property
    def is_timed(self) -> bool:
        return all(node.is_timed for node in (*self.good, *self.bad))


class Comparison:
    def __init__(
        self,
        good: Profile,
        bad: Profile,
        measured_ratio: float | None = None,
        measured_slowdown: float | None = None,
        *,
        is_gain: bool = False,
    ) -> None:
        """With `is_gain`, `bad` came first. Finders still look for what is worse on it, and word that the other way."""
        self.good, self.bad = Side(good), Side(bad)
        self.measured_ratio, self.measured_slowdown = measured_ratio, measured_slowdown
        self.is_gain = is_gain
        for good_stage, stage in self.stages:
            if pair := mixes(good, good_stage, bad, stage):
                self.good.mixes[good_stage], self.bad.mixes[stage] = pair
        self.bad.sharing = self.bad.callers
        self.good.sharing = {before: self.bad.callers.get(stage, 1) for before, stage in self.stages}

    @cached_property
    def stages(self) -> list[tuple[str | None, str | None]]:
        """The stages of the two sides, paired by name. The rest pair in order, if each side has as many."""
        good, bad = self.good.profile.stages, self.bad.profile.stages
        only_good, only_bad = [name for name in good if name not in bad], [name for name in bad if name not in good]
        renamed = zip(only_good, only_bad, strict=True) if len(only_good) == len(only_bad) else ()
        return [*((name, name) for name in bad if name in good), *renamed, (None, None)]

    @cached_property
    def operators(self) -> list[Operator]:
        operators: dict[tuple[str | None, str], Operator] = {}
        for good_stage, stage in self.stages:
            if good_stage in self.good.nodes and stage in self.bad.nodes:
                for is_bad, nodes in enumerate((self.good.nodes[good_stage], self.bad.nodes[stage])):
                    for node in nodes:
                        operator = operators.setdefault((stage, node.op_type), Operator(stage, node.op_type, [], []))
                        (operator.bad if is_bad else operator.good).append(node)
        return list(operators.values())

    def kernels(self) -> Iterator[tuple[str | None, dict[str, Cost], dict[str, Cost]]]:
        """Each stage with its kernels on either side. Nothing unless both sides recorded kernels."""
        if not (self.good.kernels and self.bad.kernels):
            return
        if not self.stages_match:
            yield None, _across_stages(self.good), _across_stages(self.bad)
            return
        for good_stage, stage in self.stages:
            yield stage, self.good.kernels.get(good_stage, {}), self.bad.kernels.get(stage, {})

    @property
    def stages_match(self) -> bool:
        """Whether the sides have equally many stages. If not, as without NVTX ranges, GPU work is compared whole."""
        return len(self.good.profile.stages) == len(self.bad.profile.stages)

    @cached_property
    def slowdown(self) -> float:
        """In nanoseconds per item.

        Profiling costs some releases more than others, which can hide what samples and operators' times agree on.
        """
        profiled = self.bad.time_per_item - self.good.time_per_item
        if self.measured_slowdown and self.measured_ratio and self.is_worse and self.good.operator_time:
            return max(profiled, min(self.measured_slowdown, self.bad.operator_time - self.good.operator_time))
        return profiled

    @property
    def is_worse(self) -> bool:
        """Whether an item is slower at all: by the samples, or else by the profiles."""
        return self.measured_ratio >= 1 + MATERIAL if self.measured_ratio else self.is_material(self.slowdown)

    def as_measured(self, cost: float) -> float:
        """A cost, scaled so that it has the same share of the slowdown that the samples measured."""
        if not (self.measured_slowdown and self.is_material(self.slowdown)):
            return cost
        return cost / self.slowdown * self.measured_slowdown

    @property
    def timed_item(self) -> float | None:
        """The good side's time per item with profiling off, where samples have measured a slowdown."""
        if not (self.measured_slowdown and self.measured_ratio and self.is_worse):
            return None
        return self.measured_slowdown / (self.measured_ratio - 1)

    def unstretched(self, good: float, bad: float) -> tuple[float, float]:
        """Operators' times on each side. A busy machine may have stretched a profile far beyond its samples."""
        if not (self.measured_ratio and (timed := self.timed_item)):
            return good, bad
        return good / _stretch(self.good, timed), bad / _stretch(self.bad, timed * self.measured_ratio)

    def is_material(self, cost: float) -> bool:
        return cost > 0 and cost >= MATERIAL * self.good.time_per_item

    def is_slower(self, good: Cost, bad: Cost, noise_ratio: float, blur: float = 0) -> bool:
        """Whether `bad` is slower than noise can make it. `blur` is time that rounding may have hidden from `good`.

        One profile a side cannot show how much fresh processes vary, so `noise_ratio` assumes a lot. Samples
        know better: if they show no slowdown there is none, and if they do, whatever makes up a third of it need
        only be slower by half as much.
        """
        if self.measured_ratio is not None:
            excess = self.measured_ratio - 1
            if excess < MATERIAL:
                return False
            if bad.median - good.median >= excess * self.good.time_per_item / 3:
                noise_ratio = min(noise_ratio, 1 + excess / 2)
        return bad.median > noise_ratio * (good.median + blur) and bad.undisturbed > noise_ratio * good.undisturbed

    def in_stage(self, stage: str | None) -> Sentence:
        if stage is None or len(self.bad.profile.stages) <= 1:
            return NOTHING
        return say(" in stage {stage}", stage=named(stage))

    @property
    def an_item(self) -> Sentence:
        return self.bad.an_item

    def worded(self, loss: str, gain: str) -> Sentence:
        """Whichever of these words of ours fits the direction of the change."""
        return public(gain if self.is_gain else loss)

    def in_order(self, good: OfSide, bad: OfSide) -> tuple[OfSide, OfSide]:
        """The earlier, then the later."""
        return (bad, good) if self.is_gain else (good, bad)

    def from_to(self, good: float, bad: float) -> Sentence:
        before, after = self.in_order(good, bad)
        return say("from {before} to {after}", before=public(duration(before)), after=public(duration(after)))

    def change(self, good: float, bad: float) -> Sentence:
        """Such as `from 2 ms to 3 ms an item (1.50x)`."""
        before, after = self.in_order(good, bad)
        ratio = say(" ({ratio:.2f}x)", ratio=after / before) if before else NOTHING
        return say("{times} {an_item}{ratio}", times=self.from_to(good, bad), an_item=self.an_item, ratio=ratio)

    def slowed(self, good: float, bad: float) -> Sentence:
        return say("{slowed} {change}", slowed=self.worded("slowed", "sped up"), change=self.change(good, bad))

    def finding(
        self,
        kind: FindingKind,
        subject: Sentence,
        text: Sentence,
        advice: Sentence,
        cost: float | None,
        **figures: FindingFigure,
    ) -> Finding:
        """A finding with its share of the slowdown. `cost` is the time per item that it adds, where that is known."""
        share, is_costly = None, self.is_worse and (cost is None or self.is_material(cost))
        if cost is not None:
            is_all = self.slowdown <= cost <= (1 + MATERIAL) * self.slowdown
            figures["cost_ns"] = round(self.as_measured(self.slowdown if is_all else cost))
            if self.is_material(self.slowdown) and cost > 0:
                share = round(min(1.0, cost / self.slowdown), 3)
        return Finding(kind.name, subject, text, advice if is_costly else NOTHING, share, figures)

    def part_of_slowdown(self, cost: float) -> Sentence:
        """The sentence that ends a finding's text: how much of the whole change `cost` is."""
        if cost <= 0:
            return NOTHING
        part, whole = (public(duration(self.as_measured(each))) for each in (cost, self.slowdown))
        item, slowdown = self.an_item, self.worded("slowdown", "speed-up")
        that = say("With profiling off, that") if self.measured_slowdown else say("That")
        if not self.is_material(self.slowdown):
            that, slower = say("That"), self.worded("slower", "faster")
            where = say("in the profiles") if self.measured_slowdown else say("overall")
            share = say("though {item} is no {slower} {where}", item=item, slower=slower, where=where)
        elif cost > (1 + MATERIAL) * self.slowdown:
            slowed = self.worded("slowed", "gained")
            share = say("more than the {whole} that {item} {slowed}", whole=whole, item=item, slowed=slowed)
        elif cost >= self.slowdown:
            part, share = whole, say("all of the {slowdown}", slowdown=slowdown)
        else:
            share = say("{share:.0%} of the {slowdown}", share=cost / self.slowdown, slowdown=slowdown)
        adds = self.worded("adds", "saves")
        return say("{that} {adds} {part} {item}, {share}.", that=that, adds=adds, part=part, item=item, share=share)


def _stretch(side: Side, timed_item: float) -> float:
    """Operators that run one after another cannot take longer than an item does."""
    by_stage = side.operator_times.values()
    # A program calls its stages in turn, and those of a pipeline overlap.
    in_turn = sum(by_stage) if side.weights else max(by_stage, default=0)
    stretch, is_sequential = in_turn / timed_item, in_turn <= LEAST_AT_ONCE * side.time_per_item
    return stretch if is_sequential and stretch > LEAST_STRETCH else 1


def stage_figure(stage: str | None) -> Sentence | None:
    return None if stage is None else named(stage)


def _across_stages(side: Side) -> dict[str, Cost]:
    costs: dict[str, list[Cost]] = {}
    for kernels in side.kernels.values():
        for name, cost in kernels.items():
            costs.setdefault(name, []).append(Cost(cost.by_item.mean(keepdims=True), cost.calls))
    return {name: Cost.total(parts) for name, parts in costs.items()}
