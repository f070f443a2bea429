"""What the search reads and what it answers. Candidates are positions on a line, oldest first."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Gap = tuple[int, int]
"""Two positions, older first."""

ROUNDS_PER_BLOCK = 2


class Purpose(StrEnum):
    ENDS = "ends"
    SEARCH = "search"
    CONFIRM = "confirm"
    COMPARE = "compare"
    TREND = "trend"
    LOOK = "look"
    """A first look at an experiment, which may explain a change or lead to a remedy."""
    REMEDY = "remedy"

    @property
    def may_find_no_change(self) -> bool:
        """Whether its samples should then show what else differs, such as a leak."""
        return self in (Purpose.ENDS, Purpose.COMPARE)

    @property
    def is_an_experiment(self) -> bool:
        return self in (Purpose.LOOK, Purpose.REMEDY)

    @property
    def gives_a_verdict(self) -> bool:
        return self in (Purpose.CONFIRM, Purpose.COMPARE)

    @property
    def fills_a_table(self) -> bool:
        """Whether its samples may be shown side by side, and so must time each stage alone too."""
        return self.gives_a_verdict or self is Purpose.ENDS


@dataclass(frozen=True)
class FailureRates:
    seen: float = 1
    """How often a candidate that fails has been seen to, on earlier lines."""
    rarest: float = 0.2
    """The rate that the ends must exclude before the answer is `NONE`."""


@dataclass(frozen=True)
class Scouting:
    """What a search on a stand-in for the workload found."""

    steps: tuple[Gap, ...] = ()
    """Those that last on it. They are tried first, and the releases after them need not be."""
    untestable: frozenset[int] = frozenset()
    """Where it did not run, and so cannot vouch that a step lasts."""


@dataclass(frozen=True)
class Line:
    weights: Floats
    """For each pair of neighbours, the prior chance that the step is between them."""
    costs: Floats
    """For each candidate, what it costs to get it running, counted in processes."""
    min_effect: float
    """As the logarithm of a ratio."""
    seams: tuple[int, ...] = ()
    """Positions that repeat the candidate before them, on another Python or built in another way. A change there is
    not in ONNX Runtime's source."""
    outcomes: FailureRates | None = None
    """Given where values are outcomes, 1 for a failure and 0 for none, and not figures."""
    find_fix: bool = False
    checks_later: bool = False
    """Whether every candidate after a step is tried. Nothing less can show that none of them undoes it."""
    patches: frozenset[int] = frozenset()
    """Releases that come from the same branch as the one before them."""
    scouted: Scouting = Scouting()
    is_of_a_stand_in: bool = False
    """Whether its steps only steer another search, and so need no proof."""

    @property
    def is_of_wheels(self) -> bool:
        return bool(self.costs.max() <= WHEEL_COST)


@dataclass(frozen=True)
class Block:
    """Rounds that ran back to back. A round runs each position once, in random order."""

    purpose: Purpose
    positions: tuple[int, ...]
    values: Floats
    """By round and position: the logarithm of the metric."""


@dataclass
class Observations:
    blocks: list[Block] = field(default_factory=list)
    ready: set[int] = field(default_factory=set)
    untestable: set[int] = field(default_factory=set)
    building: set[int] = field(default_factory=set)
    slots: int = 1
    """How many builds can run at once."""
    unaffordable: set[int] = field(default_factory=set)
    """Candidates that the budget leaves no room to build."""
    same: dict[int, int] = field(default_factory=dict)
    """For a commit that would give the same wheel as a built one, the position of that one."""
    repeating: set[int] = field(default_factory=set)
    """Candidates whose outputs were the same in every process, bit for bit."""
    out_of_time: bool = False
    has_taken_long: bool = False
    """A pair that is no worse then gets no more rounds to show that it is better."""

    def rounds(self, purpose: Purpose, positions: tuple[int, ...]) -> Floats:
        chosen = [block.values for block in self.blocks if block.purpose == purpose and block.positions == positions]
        return np.concatenate(chosen) if chosen else np.empty((0, len(positions)))

    def by_side(self, purpose: Purpose, pairs: tuple[int, ...]) -> tuple[Floats, Floats]:
        """The older and the newer side of each round. Where seams make several pairs, a round's pairs add up."""
        values = self.rounds(purpose, pairs)
        return values[:, ::2].sum(axis=1), values[:, 1::2].sum(axis=1)

    def measured(self) -> list[int]:
        return sorted({position for block in self.blocks for position in block.positions} - self.untestable)


@dataclass(frozen=True)
class Build:
    positions: tuple[int, ...]
    """Every build worth having under way, best first. Others that are running no longer matter."""
    gaps: tuple[Gap, ...]
    """Where steps are being narrowed."""
    ahead: tuple[int, ...] = ()
    """Wheels that are likely to be asked for later."""
    is_later_check: bool = False
    """Whether these lie after the step of `gaps`, and are tried only to see that none undoes it."""


@dataclass(frozen=True)
class Measure:
    purpose: Purpose
    positions: tuple[int, ...]
    blocks: int = 1
    rounds: int = ROUNDS_PER_BLOCK


@dataclass(frozen=True)
class Found:
    gap: Gap
    change: float
    """Later minus earlier, in logarithms."""
    interval: tuple[float, float] | None
    confirmed: bool = True
    undone: float = 0
    """How much of its size a later change takes back."""
    passes: int = 0
    """Where no failure was found, in how many processes."""
    rounds: int = 0
    """How many compared the two side by side. Zero for an estimate from a whole line."""

    @property
    def lasting(self) -> float:
        return abs(self.change) - self.undone


class Answer(StrEnum):
    STEPS = "steps"
    CREEP = "creep"
    NONE = "none"
    OPPOSITE = "opposite"
    NOISY = "noisy"
    OUT_OF_BUDGET = "out of budget"
    UNTESTABLE = "untestable"


NOT_AS_SOUGHT = (Answer.NONE, Answer.OPPOSITE)
CHANGED = (Answer.STEPS, Answer.CREEP, Answer.OPPOSITE)


@dataclass(frozen=True)
class Conclusion:
    answer: Answer
    ends: Found | None = None
    steps: tuple[Found, ...] = ()
    """Those that the last candidate still has, by how much of them it has."""
    undone: tuple[Found, ...] = ()
    """Steps that it no longer has."""
    unchecked: tuple[Gap, ...] = ()
    """Where a step may be undone, for all that there was time to see."""
    reversals: tuple[Found, ...] = ()
    """Changes in the other direction. They are seen, but not confirmed."""
    creeps: tuple[Found, ...] = ()
    """Stretches beside the steps that add up to a change, with no step in them."""
    unsettled: tuple[Gap, ...] = ()
    """Gaps that may hold a further step."""
    unseen_below: float = 0
    """The size up to which noise may have hidden a further step, where none was looked for with more samples."""


Action = Build | Measure | Conclusion

WHEEL_COST = 5.0
"""In processes: about what it takes to download and install a wheel."""
LEAST_SHARE_OF_A_BUILD = 0.25
"""Of a cold build's cost, what one costs that compiles nothing: configuring, linking and measuring it."""
BUILD_COST = 200.0
"""A real build costs more, but a higher price would buy certainty that the model is too rough to deliver."""
IDLE_WEIGHT = 0.01
"""Scales the weight of a commit that changes no file which the builds so far have read. Another build may read it."""


def build_cost(compiled_share: float) -> float:
    return BUILD_COST * (LEAST_SHARE_OF_A_BUILD + (1 - LEAST_SHARE_OF_A_BUILD) * compiled_share)
