"""Tells a changed output from ordinary rounding."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ort_harness.errors import BadWorkload
from ort_harness.outputs import tokens
from ort_harness.outputs.calls import Array as Array
from ort_harness.outputs.calls import OutputSource, ProgramCalls
from ort_harness.outputs.matching import MOST_ROUNDING as MOST_ROUNDING
from ort_harness.outputs.matching import matched_calls
from ort_harness.outputs.printed_lines import describe_difference
from ort_harness.outputs.relative import FloatArray, relative_differences

Tolerance = Mapping[str, float]
"""The `max`, `mean` and `median` that an output's relative differences may reach. Empty if none could be measured.

Where rounding moves an output far, there is also `overall`: what `mean` may reach on average over the items.
"""

# Between releases, float32 results differ by up to 4e-6 and float16 results by up to 8e-3.
TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-9}
HALF_PRECISION_TOLERANCE = TOLERANCES["float16"]
TF32_TOLERANCE = 1e-2
"""On a GPU, where releases choose different TF32 algorithms."""
TOLERANCE_OVER_SEEN = 3
"""Rounding explains a difference whose largest, mean and median are within this factor of those of nudged weights."""
OVERALL_OVER_SEEN = 1.3
"""Rounding that has spread through a quantised model grows no further, so its average varies far less than an item."""
FEWEST_FOR_OVERALL = 3
MOST_TIPPED = 0.01
"""The share of a float8 output's values that rounding may move by one step."""
_BELOW_FLOAT8 = 2**20 - 1


@dataclass(frozen=True, eq=False)
class Output:
    """What one output held in one process."""

    items: Sequence[Array | None]
    """As each item gave it; None where an item gave none."""
    overwritten: bool = False
    """Whether an item's array changed afterwards, while the caller kept it."""
    quantities: NDArray[np.intp] | None = None
    """Numbers the values by what they measure, where that is known. Values are judged only by their own kind."""
    precision: FloatArray | float = 0
    """For printed numbers, the difference in each that their last digit can make."""
    coarse: bool = False
    """Whether it comes through a model that computes in half precision or quantises."""
    lines: Sequence[str] = ()
    """For what a program printed, its lines."""
    skipped: Collection[int] = ()
    """The positions of the items that were left out for the quota."""
    refused: Collection[int] = ()
    """The positions of the variants of generated inputs on which a stage raised."""
    source: OutputSource | None = None
    """For a program's session, until its items have been paired with those of another process."""
    least_tolerance: float = 0
    """What rounding in the inputs of the paired calls explains."""
    is_logits: bool = False
    """Whether it is a decoder's. Its differences are then those between distributions, one for each token."""


Outputs = dict[str, Output]


@dataclass(frozen=True)
class OutputChange:
    name: str
    text: str
    figures: dict[str, float] = field(default_factory=dict)
    beyond_rounding: bool = True
    unstable: bool = False
    """Whether one side gives different results for items on which the other gives the same."""
    is_overwritten: bool = False
    """Whether the values agree, and only what becomes of them afterwards differs."""
    item: int = 0
    """The first that differs."""
    may_be_rounding: bool = False
    """Whether it is beyond the tolerance, and a larger measured one would excuse it."""
    stage: str = ""
    """Set if it is this stage's calls that differ, and not their results."""
    error: str = ""
    """What those raise on one side."""


def output_changes(
    before: Mapping[str, Output],
    after: Mapping[str, Output],
    tolerance: float | None = None,
    floor: float = 0,
    measured: Mapping[str, Tolerance] | None = None,
) -> list[OutputChange]:
    """Every output that differs at all.

    `tolerance` replaces each type's default, and `floor` only raises that. What is within an output's `measured`
    tolerance passes too.
    """
    programs = [next((each.source.program for each in side.values() if each.source), None) for side in (before, after)]
    if programs[0] and programs[1]:
        before, after = with_calls_paired(before, after, (programs[0], programs[1]))
    # A slow process checks fewer items.
    count = min(max((len(output.items) for output in side.values()), default=1) for side in (before, after))
    changes = [
        OutputChange(name, text)
        for one, other, text in ((before, after, "is missing"), (after, before, "is new"))
        for name, output in one.items()
        if name not in other and any(item is not None for item in output.items[:count])
    ]
    for name in (name for name in before if name in after):
        old, new = before[name], after[name]
        least = max(floor, HALF_PRECISION_TOLERANCE) if old.coarse and new.coarse else floor
        least = max(least, old.least_tolerance)
        own = (measured or {}).get(name, {})
        compare = partial(_change, name, (old, new), tolerance, least, own)
        if change := _change_over_items(name, old, new, compare, own.get("overall", np.inf)):
            changes.append(change)
    return changes


def paired_items(old: Output, new: Output) -> tuple[Output, Output]:
    """The two, such that the items at each position are results of the same inputs."""
    if old.source and new.source:
        return _of_matched_calls(old, old.source, (old.source.program, new.source.program))
    left_out = {*old.skipped, *new.skipped, *old.refused}

    def compared(output: Output) -> Output:
        return replace(output, items=[None if at in left_out else item for at, item in enumerate(output.items)])

    return compared(old), compared(new)


def with_calls_paired(
    before: Mapping[str, Output], after: Mapping[str, Output], calls: tuple[ProgramCalls, ProgramCalls]
) -> tuple[Outputs, Outputs]:
    """Two programs' outputs, with only the items of calls that both made, and under the first one's names."""
    old, new = ({name: output for name, output in side.items() if not output.source} for side in (before, after))
    seen = set[tuple[str, str]]()
    for name, output in (*before.items(), *after.items()):
        if (source := output.source) and (source.stage, source.name) not in seen:
            seen.add((source.stage, source.name))
            pair = _of_matched_calls(output, source, calls)
            if any(item is not None for side in pair for item in side.items):
                old[name], new[name] = pair
    return old, new


def _of_matched_calls(
    output: Output, source: OutputSource, calls: tuple[ProgramCalls, ProgramCalls]
) -> tuple[Output, Output]:
    match = matched_calls(*calls).get(source.stage)
    if not match or any(source.name in side.stages[source.stage].unread for side in calls):
        return Output([]), Output([])
    paired = replace(output, source=None, least_tolerance=match.least_tolerance)
    return (
        replace(paired, items=[pair.old.outputs.get(source.name) for pair in match.pairs]),
        replace(paired, items=[pair.new.outputs.get(source.name) for pair in match.pairs]),
    )


def measured_tolerance(output: Output, nudged: Output) -> Tolerance:
    """From what the last bits of the weights did to the output. Ids, counts and text get none."""
    output, nudged = paired_items(output, nudged)
    pairs = {(id(one), id(other)): (one, other) for one, other in zip(output.items, nudged.items, strict=False)}
    rounded = (pair for pair in pairs.values() if pair[0] is not None and _rounds(pair[0]))
    floor = HALF_PRECISION_TOLERANCE if output.coarse else 0
    changes = (_change("", (output, nudged), None, floor, {}, *pair) for pair in rounded)
    seen = [change.figures for change in changes if change and change.figures]
    measured = {key: TOLERANCE_OVER_SEEN * max(each[key] for each in seen) for key in (seen[0] if seen else ())}
    means = np.array([each["mean"] for each in seen])
    if len(means) >= FEWEST_FOR_OVERALL and means.mean() > MOST_ROUNDING:
        standard_error = means.std(ddof=1) / np.sqrt(len(means))
        measured["overall"] = float(OVERALL_OVER_SEEN * means.mean() + TOLERANCE_OVER_SEEN * standard_error)
    return measured


def is_within(figures: Mapping[str, float], measured: Tolerance) -> bool:
    """All figures must fit. Rounding may move a few values far, and that excuses no error in the others."""
    return bool(figures and measured) and all(
        figures[key] <= max(measured[key], TOLERANCES["float32"]) for key in measured if key in figures
    )


def require_comparable(before: Mapping[str, Output], after: Mapping[str, Output]) -> None:
    """Call this before saying that outputs agree. It raises where they could not have differed."""
    arrays = {
        name: [item for side in (before, after) if name in side for item in side[name].items if item is not None]
        for name in {**before, **after}
    }
    filled = {name: items for name, items in arrays.items() if not all(map(_is_blank, items))}
    if not filled:
        raise BadWorkload(
            "there are no outputs to compare. Give inputs that yield some, or have the program print its results."
        )
    for name, items in filled.items():
        if all(item.dtype.kind == "f" and not np.isfinite(item).any() for item in items):
            raise BadWorkload(
                f"output '{name}' is all NaN or infinite on both sides, so it cannot be compared. "
                "Give inputs that the model can take, with --range or a file."
            )


def _rounds(array: Array) -> bool:
    """Bytes are quantised values, which round. Wider integers are ids and counts, which do not."""
    return array.dtype.kind == "f" or array.dtype in (np.int8, np.uint8)


def _is_blank(array: Array) -> bool:
    return not array.size or (array.dtype.kind == "U" and bool(np.all(array == "")))


def _change_over_items(
    name: str,
    old: Output,
    new: Output,
    compare: Callable[[Array | None, Array | None], OutputChange | None],
    most_overall: float,
) -> OutputChange | None:
    def differ(one: Array | None, other: Array | None) -> bool:
        return bool((change := compare(one, other)) and change.beyond_rounding)

    pairs = list(zip(*(side.items for side in paired_items(old, new)), strict=False))
    # Equal items of one process are one array, so most pairs repeat an earlier one.
    distinct = {(id(one), id(other)): number for number, (one, other) in reversed(list(enumerate(pairs)))}
    changes: dict[int, OutputChange] = {}
    first = None
    for number in sorted(distinct.values()):
        if change := compare(*pairs[number]):
            changes[number] = change
            if change.beyond_rounding:
                first = number
                break
    if first is None:
        if old.overwritten != new.overwritten:
            verb = "is" if new.overwritten else "is no longer"
            text = f"{verb} overwritten while the caller keeps it, by later items or their inputs"
            return OutputChange(name, text, is_overwritten=True)
        largest = max(changes.values(), key=lambda change: change.figures.get("max", 0), default=None)
        means = [change.figures["mean"] for change in changes.values() if change.figures]
        if largest and len(means) >= FEWEST_FOR_OVERALL and (overall := float(np.mean(means))) > most_overall:
            text = f"{largest.text}. Over all items the mean is {overall:.2g}, and rounding explains {most_overall:.2g}"
            figures = largest.figures | {"overall": overall}
            return OutputChange(name, text, figures, item=max(changes))
        return largest
    change = changes[first]
    if old.lines and new.lines:
        return replace(change, text=describe_difference(old.lines, new.lines))
    change = replace(change, text=f"{change.text}, first in item {first + 1}", item=first) if first else change
    for steady, varying, words in ((0, 1, "is unstable"), (1, 0, "is no longer unstable")):
        repeats = [pair[varying] for pair in pairs if pair[steady] is pairs[0][steady]]
        is_varying = len(repeats) > 2 and sum(map(differ, repeats, repeats[1:])) > 1
        if is_varying and not _is_periodic([pair[varying] for pair in pairs]):
            text = f"{words}: on one side, the same input gives other results from run to run. It {change.text}"
            return replace(change, text=text, unstable=True)
    return change


def _is_periodic(items: Sequence[Array | None]) -> bool:
    """Whether the items repeat with a period, as a stable output's do when its inputs are taken in turn."""
    return any(all(map(operator.is_, items, items[period:])) for period in range(1, len(items) // 2 + 1))


def _change(
    name: str,
    outputs: tuple[Output, Output],
    tolerance: float | None,
    floor: float,
    measured: Tolerance,
    old: Array | None,
    new: Array | None,
) -> OutputChange | None:
    if old is new:
        return None
    if old is None or new is None:
        return OutputChange(name, "is missing" if new is None else "is new")
    if old.shape != new.shape:
        return OutputChange(name, f"changed shape from {list(old.shape)} to {list(new.shape)}")
    if old.dtype.kind != new.dtype.kind:
        return OutputChange(name, f"changed type from {old.dtype} to {new.dtype}")
    if np.array_equal(old, new, equal_nan=old.dtype.kind in "fc"):
        return None
    if old.dtype.kind not in "fiu":
        return OutputChange(name, f"differs in {np.count_nonzero(old != new):,} of {old.size:,} values")
    finite = np.isfinite(old) & np.isfinite(new)
    if not np.array_equal(old[~finite], new[~finite], equal_nan=True):
        counts = [np.count_nonzero(~np.isfinite(side)) for side in (old, new)]
        return OutputChange(name, f"has other NaN or infinite values: {counts[0]:,} before, {counts[1]:,} after")
    is_whole, rounds = old.dtype.kind != "f", _rounds(old)
    slack: FloatArray | float = 0
    if is_default := tolerance is None:
        slack = np.minimum(outputs[0].precision, outputs[1].precision)
        if floor and _is_tipped_float8(old, new):
            slack = np.inf
        tolerance = max(floor if rounds else 0, *(TOLERANCES.get(side.dtype.name, 0) for side in (old, new)))
    if outputs[0].is_logits:
        return _change_in_logits(name, outputs, tolerance, measured, (old, new), has_default_tolerance=is_default)
    old, new = (np.atleast_1d(np.where(finite, side, 0)).astype(np.float64) for side in (old, new))
    with np.errstate(over="ignore", invalid="ignore"):
        relative = _relative(old, new, outputs[0].quantities, tolerance)
    if is_whole and tolerance * max(np.abs(old).max(), np.abs(new).max()) >= 1:
        slack = np.maximum(slack, 1)  # One step of a quantised range.
    figures = _figures(relative)
    text = "differs: relative difference " + ", ".join(f"{key} {value:.2g}" for key, value in figures.items())
    beyond = np.any(~(relative <= tolerance) & (np.abs(new - old) > slack)) or (is_whole and not tolerance)
    is_excusable = rounds and (figures["max"] <= MOST_ROUNDING or all(output.coarse for output in outputs))
    if not beyond or (is_excusable and is_within(figures, measured)):
        return OutputChange(name, text, figures, beyond_rounding=False)
    return OutputChange(name, text, figures, may_be_rounding=is_excusable)


def _figures(differences: FloatArray) -> dict[str, float]:
    return {"max": float(differences.max()), "mean": float(differences.mean()), "median": float(np.median(differences))}


def _change_in_logits(
    name: str,
    outputs: tuple[Output, Output],
    tolerance: float,
    measured: Tolerance,
    logits: tuple[Array, Array],
    *,
    has_default_tolerance: bool,
) -> OutputChange:
    """A token that changes is no change if its distribution has moved only by rounding: two words were tied."""
    distances, is_coarse = tokens.distances(*logits), all(output.coarse for output in outputs)
    figures, allowed = _figures(distances), np.full(len(distances), tolerance)
    if has_default_tolerance:
        with_the_same_token = tokens.MOST_WITH_SAME_TOKEN_IF_COARSE if is_coarse else tokens.MOST_WITH_SAME_TOKEN
        allowed[tokens.same_tokens(*logits)] = max(tolerance, with_the_same_token)
    text = f"differs: a token's distribution moved by {tokens.percent(figures['max'])}"
    is_excusable = figures["max"] <= MOST_ROUNDING or is_coarse
    if np.all(distances <= allowed) or (is_excusable and is_within(figures, measured)):
        return OutputChange(name, text, figures, beyond_rounding=False)
    return OutputChange(name, text, figures, may_be_rounding=is_excusable)


def _is_tipped_float8(old: Array, new: Array) -> bool:
    """Whether both hold float8 values, read as float32, of which only a few are one step apart."""
    if not all(side.dtype == np.float32 and not np.any(side.view(np.uint32) & _BELOW_FLOAT8) for side in (old, new)):
        return False
    if all(np.array_equal(side, np.round(side)) for side in (old, new)):
        return False  # Class labels.
    moved = old != new
    is_one_step = np.abs(old[moved] - new[moved]) <= np.maximum(np.abs(old[moved]), np.abs(new[moved])) / 4
    return bool(moved.mean() < MOST_TIPPED and is_one_step.all())


def _relative(old: FloatArray, new: FloatArray, quantities: NDArray[np.intp] | None, tolerance: float) -> FloatArray:
    relative = np.zeros(old.shape)
    if quantities is None:
        return relative_differences(old, new, tolerance) if np.any(old != new) else relative
    for quantity in np.unique(quantities[old != new]):
        alike = quantities == quantity
        relative[alike] = relative_differences(old[alike], new[alike], tolerance)
    return relative
