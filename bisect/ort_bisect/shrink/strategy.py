"""Which cut to try next. It is pure: all that it learns comes from `shows`, and each call of that is a trial."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ort_bisect.shrink.graph import Cut, NodeGraph

Shows = Callable[[Cut], bool]

MOST_NEEDED = 12
"""Stop once this many nodes are known to be needed: the loss is spread out, and further trials gain little."""


@dataclass(frozen=True)
class Leads:
    """What the findings say before any trial."""

    guesses: Sequence[Cut] = ()
    """Likeliest first."""
    is_located: bool = False
    """Whether the first guess is surely part of the answer, so that it can only lack neighbours."""
    is_fusion: bool = False
    """Whether the regression needs at least two nodes."""
    among: Cut | None = None
    """The only nodes that can matter, if not all."""
    small_enough: Collection[Cut] = ()
    """The guesses that are cut no further, since fewer of their nodes would only show it more faintly."""


def reduce(graph: NodeGraph, leads: Leads, trial: Shows) -> Cut:
    """The smallest cut found. It has passed a trial, unless it holds all the nodes that can matter."""
    among = leads.among or graph.nodes
    fewest_nodes = 2 if leads.is_fusion else 1
    answers = {among: True}

    def shows(cut: Cut) -> bool:
        if cut not in answers:
            answers[cut] = len(cut) >= fewest_nodes and trial(cut)
        return answers[cut]

    if guess := next(filter(shows, leads.guesses), None):
        if guess in leads.small_enough:
            return guess
        smallest, _ = _without_spare_nodes(graph, shows, guess, frozenset(), is_tight=True)
        return smallest
    start, shown = (leads.guesses[0], among) if leads.is_located else _earliest_kind(graph, shows, among)
    neighbours = graph.by_nearness(start, shown)
    added = neighbours[: _fewest_to_add(shows, start, neighbours)]
    needed = frozenset(added[-1:])
    if answers.get(shown - start) is False:
        needed |= start
    shown, needed = _without_spare_nodes(graph, shows, start.union(added), needed, is_tight=added == neighbours)
    # The paths between needed nodes were kept untested. A fusion needs them, but two heavy nodes far apart do not.
    return needed if len(shown) > 2 * len(needed) and shows(needed) else shown


def fewest_items(items: Sequence[int], shows: Callable[[Sequence[int]], bool]) -> Sequence[int]:
    """The fewest items found that show the regression. Tries the last alone, and then keeps halving."""
    if len(items) > 2 and shows(items[-1:]):
        return items[-1:]
    while len(items) > 1:
        middle = len(items) // 2
        if not (half := next(filter(shows, (items[middle:], items[:middle])), None)):
            break
        items = half
    return items


def _earliest_kind(graph: NodeGraph, shows: Shows, among: Cut) -> tuple[Cut, Cut]:
    """The last node of the shortest prefix that shows the regression, and that prefix.

    A fault in a repeated layer mostly shows in the first such layer, so prefixes end only at the first node of a kind.
    """
    order = sorted(among)
    firsts: dict[Hashable, int] = {}
    for place, node in enumerate(order):
        firsts.setdefault(graph.kinds[node], place)
    ends = sorted({*firsts.values(), len(order) - 1})
    end = ends[_least(lambda at: shows(frozenset(order[: ends[at] + 1])), [1] * len(ends))]
    return frozenset([order[end]]), frozenset(order[: end + 1])


def _without_spare_nodes(graph: NodeGraph, shows: Shows, shown: Cut, needed: Cut, *, is_tight: bool) -> tuple[Cut, Cut]:
    """The cut without the nodes that it can spare, and those in it that are needed. Each round finds one of these.

    `is_tight` says that `shown` probably has none to spare.
    """
    while len(needed) < MOST_NEEDED:
        kept = graph.with_paths(needed, shown)
        others = graph.by_nearness(kept, shown)
        count = _fewest_to_add(shows, kept, others, expect_all=is_tight)
        shown, is_tight = kept.union(others[:count]), count == len(others)
        if not count:
            break
        needed |= {others[count - 1]}
    return shown, needed


def _fewest_to_add(shows: Shows, kept: Cut, others: Sequence[int], *, expect_all: bool = False) -> int:
    """How many of the first `others` must be added to `kept`. All of them are known to be enough."""
    # The prior of each count: mostly a neighbour or two will do, and beyond those the steps double.
    weights = [0.6**count + 1 / (count + 1) ** 2 for count in range(len(others) + 1)]
    weights[-1] += 10 if expect_all else 0.05
    return _least(lambda count: shows(kept.union(others[:count])), weights)


def _least(holds: Callable[[int], bool], weights: Sequence[float]) -> int:
    """Bisects by weight for the first place from which `holds` is true. It is true of the last."""
    sums = [0, *accumulate(weights)]
    low, high = 0, len(weights) - 1
    while low < high:
        place = min(bisect_left(sums, (sums[low] + sums[high + 1]) / 2) - 1, high - 1)
        low, high = (low, place) if holds(place) else (place + 1, high)
    return low
