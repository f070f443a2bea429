"""What operators need of the values that they read. Add a line to `_RULES` for another."""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ort_harness.inputs.uses import Use
from ort_harness.plan import AxisSize, Drawn, Tail, least

SAMPLE_RATE = 16000
MOST_DISTINCT_INDICES = 4096
MOST_WORDS = 1024


@dataclass(frozen=True)
class Need:
    """What an input must hold: exact `values`, a range or a vocabulary. With none of them, only the user can say."""

    role: str
    values: Sequence[float | Drawn] = ()
    range: tuple[float, float] | None = None
    vocabulary: Sequence[int | str] = ()
    tail: Tail | None = None

    @property
    def is_unknown(self) -> bool:
        return not (self.values or self.range or self.vocabulary)


LENGTHS = "lengths"
"""Of a batch's sequences, which may be shorter than the tensor that holds them."""
SIZING_ROLES = ("a shape", "a count", "a loop count", "repeats")
"""Such values set how much work there is."""

Rule = Callable[[Use], Need | None]
ValueFinder = Callable[[Use], Sequence[float | Drawn]]


def need_of(use: Use) -> Need | None:
    rule = RULES.get((use.node.op_type, use.reader.position))
    with suppress(LookupError, ZeroDivisionError):
        return rule(use) if rule else None
    return None


def _exactly(role: str, *ways: ValueFinder) -> Rule:
    """A rule that takes exact values from the first of `ways` that can work them out."""

    def rule(use: Use) -> Need:
        for way in ways:
            with suppress(LookupError, ZeroDivisionError):
                values = way(use)
                if len(set(values)) == 1:
                    return Need(role, values[:1])
                if use.reader.is_whole and len(values) == use.count:
                    return Need(role, values)
        return Need(role)

    return rule


def _fixed(role: str, *values: float) -> Rule:
    return _exactly(role, lambda _: values)


def _result_size(role: str, axis: int, *ways: ValueFinder) -> Rule:
    return _exactly(role, lambda use: [use.result_size(axis)], *ways)


def _within(role: str, low: float, high: float) -> Rule:
    return lambda _: Need(role, range=(low, high))


def _below(role: str, size: Callable[[Use], int]) -> Rule:
    return lambda use: Need(role, range=(0, max(0, size(use) - 1)))


def _vocabulary(*attributes: str) -> Rule:
    def rule(use: Use) -> Need | None:
        entries = [each for name in attributes for each in use.attribute(name) or []]
        words = [each.decode(errors="replace") if isinstance(each, bytes) else each for each in entries[:MOST_WORDS]]
        return Need("the model's own categories", vocabulary=words) if words else None

    return rule


def _fixed_size(size: AxisSize) -> int:
    if isinstance(size, Drawn):
        raise LookupError(size)
    return size


def _growth(use: Use, axes: Sequence[int]) -> list[tuple[int, int]]:
    """Each axis's size before and after."""
    pairs = [(use.size(axis), use.result_size(axis)) for axis in axes]
    return [(1, 1) if old == new else (_fixed_size(old), _fixed_size(new)) for old, new in pairs]


def _named_axes(use: Use) -> Sequence[int]:
    return use.attribute("axes") or range(use.count)


def _resized(use: Use) -> list[AxisSize]:
    return [use.result_size(axis) for axis in _named_axes(use)]


def _scales(use: Use) -> list[float]:
    # Resize rounds its result's size down, so an inexact quotient needs a margin.
    return [new / old if new % old == 0 else (new + 0.25) / old for old, new in _growth(use, _named_axes(use))]


def _doubling(use: Use) -> list[float]:
    return [1 if axis in (0, 1) and use.count > 2 else 2 for axis in _named_axes(use)]


def _changed_axes(use: Use, count: int) -> list[int]:
    """`count` axes: those along which the result differs, then further ones."""
    axes = list(range(use.rank()))
    with suppress(LookupError):
        axes.sort(key=lambda axis: use.size(axis) == use.result_size(axis))
    return sorted(axes[:count])


def _axes_at(use: Use, position: int, count: int) -> Sequence[int]:
    """The axes that a Slice or Pad works on. Its input at `position` may name them."""
    if not use.has_input(position):
        return range(count)
    return use.constant(position) or _changed_axes(use, count)


def _slice_ends(use: Use) -> list[AxisSize]:
    axes = _axes_at(use, 3, use.count)
    starts, steps = use.constant(1) or [0] * use.count, use.constant(4) or [1] * use.count
    return [
        use.result_size(axis) if (start, step) == (0, 1) else start + step * _fixed_size(use.result_size(axis))
        for axis, start, step in zip(axes, starts, steps, strict=False)
    ]


def _pads(use: Use) -> list[int]:
    added = [new - old for old, new in _growth(use, _axes_at(use, 3, use.count // 2))]
    return [each // 2 for each in added] + [each - each // 2 for each in added]


def _dropped_axes(
    longer: list[AxisSize], shorter: list[AxisSize], count: int, can_drop: Callable[[AxisSize], bool]
) -> list[int]:
    """The `count` axes to drop from one shape, or to set to 1, to get the other."""
    for axes in itertools.combinations(reversed(range(len(longer))), count):
        kept = [size for axis, size in enumerate(longer) if axis not in axes]
        with_ones = [1 if axis in axes else size for axis, size in enumerate(longer)]
        if shorter in (kept, with_ones) and all(can_drop(longer[axis]) for axis in axes):
            return sorted(axes)
    raise LookupError(shorter)


def _is_one(size: AxisSize) -> bool:
    return size == 1


def _even_split(use: Use) -> list[int]:
    whole = _fixed_size(use.size(use.attribute("axis", 0)))
    if use.node.op_type == "SplitToSequence" and use.count == 1:
        return [1 if use.rank(1) == 0 else whole]
    size, left_over = divmod(whole, use.count)
    return [size + 1 if part < left_over else size for part in range(use.count)]


def _indices_nd(use: Use) -> Need:
    first = use.attribute("batch_dims", 0)
    sizes = [use.least(first + axis) for axis in range(use.least(-1, 1))]
    if not (use.reader.is_whole and len(sizes) <= use.count <= MOST_DISTINCT_INDICES):
        return Need("indices", range=(0, min(sizes, default=1) - 1))
    # The indices must be distinct: where two updates go to one place, either may win.
    places = itertools.product(*map(range, sizes))
    return Need("indices", [index for place in itertools.islice(places, use.count // len(sizes)) for index in place])


def _base(use: Use) -> Need | None:
    exponents = use.constant(1)
    is_whole = exponents and not any(each % 1 or each < 0 for each in exponents)
    return None if is_whole else Need("bases", range=(0.1, 10))


def _divisor(use: Use) -> Need:
    return Need("a divisor", [1]) if use.count == 1 and use.node.op_type == "Div" else Need("divisors", range=(0.5, 10))


def _frame_length(use: Use) -> list[int]:
    bins = _fixed_size(use.result_size(2))
    return [2 * (bins - 1) if use.attribute("onesided", 1) else bins]


def _frame_step(use: Use) -> list[int]:
    length = use.least(0, 2) if use.has_input(2) else (use.constant(3) or _frame_length(use))[0]
    return [(use.least(1) - length) // (_fixed_size(use.result_size(1)) - 1)]


def _cached_length(use: Use) -> int:
    """The number of past and new tokens in a GroupQueryAttention."""
    return _fixed_size(use.size(1)) + (_fixed_size(use.size(2, 3)) if use.has_input(3) else 0)


def _second_of_resize(use: Use) -> Need | None:
    """Up to opset 10 this input is the scales. Since then it is a region: all starts, then all ends."""
    if len(use.node.input) == 2:
        return _SCALES(use)
    axes = use.count // 2
    return Need("a region", [0] * axes + [1] * axes if axes else [0])


def _top_k(use: Use) -> Need | None:
    axis = use.attribute("axis", -1)
    return _result_size("a count", axis, lambda _: [min(10, use.least(axis))])(use)


def _only_in_onnx_domain(rule: Rule) -> Rule:
    """For an operator whose namesake in another domain takes other inputs."""
    return lambda use: None if use.node.domain else rule(use)


_SHAPE = _exactly("a shape", Use.result_shape)
_SCALES = _exactly("scales", _scales, _doubling)
_SCALE = _within("scales", 0.01, 0.1)
_POSITIVE = _within("positive numbers", 0.1, 10)
_INDICES = _below("indices", lambda use: use.least(use.attribute("axis", 0)))
_FIRST = _fixed("a position", 0)
_REDUCED_AXES = _exactly(
    "axes",
    lambda use: _dropped_axes(use.shape(), use.result_shape(), use.count, lambda _: True),
    lambda use: range(-use.count, 0),
)
_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
_RULES: dict[str, Rule] = {
    # Shapes
    "Reshape:1 ConstantOfShape:0 MaxUnpool:2": _SHAPE,
    "Expand:1": _exactly("a shape", lambda use: use.result_shape()[-use.count :]),
    "Resize:3 CenterCropPad:1": _exactly("a shape", _resized),
    "AffineGrid:1": _exactly("a shape", lambda use: [use.result_size(0), 1, *use.result_shape()[1:-1]]),
    "Col2Im:1": _exactly("a shape", lambda use: use.result_shape()[2:]),
    "Col2Im:2": _exactly("a shape"),
    "Resize:2 Upsample:1": _SCALES,
    "Resize:1": _second_of_resize,
    "Tile:1": _exactly("repeats", lambda use: [new // old for old, new in _growth(use, range(use.count))], _doubling),
    "Pad:1": _exactly("pads", _pads),
    "Split:1 SplitToSequence:1": _exactly(
        "the sizes of parts",
        lambda use: [use.result_size(use.attribute("axis", 0), part) for part in range(use.count)],
        _even_split,
    ),
    "Slice:1": _FIRST,
    "Slice:2": _exactly("ends", _slice_ends, lambda use: [use.size(axis) for axis in _axes_at(use, 3, use.count)]),
    "Slice:4 Range:2": _fixed("a step", 1),
    # Axes
    " ".join(f"Reduce{name}:1" for name in _REDUCTIONS.split()): _REDUCED_AXES,
    "Squeeze:1": _exactly("axes", lambda use: _dropped_axes(use.shape(), use.result_shape(), use.count, _is_one)),
    "Unsqueeze:1": _exactly("axes", lambda use: _dropped_axes(use.result_shape(), use.shape(), use.count, _is_one)),
    "Slice:3 Pad:3": _exactly("axes", lambda use: _changed_axes(use, use.count)),
    "CumSum:1 CumProd:1": _fixed("an axis", -1),
    "DFT:2": _exactly("an axis", lambda use: [axis for axis in _changed_axes(use, 1) if axis < use.rank() - 1] or [-2]),
    # Counts and lengths
    "Range:0": _FIRST,
    "Range:1": _result_size("a count", 0),
    "Loop:0": _exactly("a loop count", lambda use: [use.result_size(0, len(use.node.input) - 2)], lambda _: [16]),
    "Loop:1": _fixed("a loop's condition", 1),
    "TopK:1": _top_k,
    "OneHot:1": _exactly("a count", lambda use: [use.result_size(use.attribute("axis", -1))]),
    "OneHot:2": _fixed("off and on", 0, 1),
    "LSTM:4 GRU:4 RNN:4": _exactly(LENGTHS, lambda use: [use.size(use.attribute("layout", 0))]),
    "ReverseSequence:1": _exactly(LENGTHS, lambda use: [use.size(use.attribute("time_axis", 0))]),
    "Attention:6": _only_in_onnx_domain(lambda use: Need(LENGTHS, [use.size(-2, 1)])),
    "GroupQueryAttention:5": _exactly("last positions", lambda use: [_cached_length(use) - 1]),
    "GroupQueryAttention:6": _exactly("a length", lambda use: [_cached_length(use)]),
    # Indices
    "Gather:1 GatherElements:1 Scatter:1 ScatterElements:1": _INDICES,
    "GatherBlockQuantized:1": _below("indices", lambda use: use.least(use.attribute("gather_axis", 0))),
    "GatherND:1 ScatterND:1": _indices_nd,
    "ArrayFeatureExtractor:1": _below("indices", lambda use: use.least(-1)),
    "MaxUnpool:1": _below("indices", lambda use: math.prod(map(least, use.shape()))),
    "RoiAlign:2": _below("indices", lambda use: use.least(0)),
    "SequenceAt:1 SequenceErase:1 SequenceInsert:2 TensorScatter:2": _FIRST,
    "NegativeLogLikelihoodLoss:1 SoftmaxCrossEntropyLoss:1": _below("classes", lambda use: use.least(1)),
    "EmbedLayerNormalization:0 QEmbedLayerNormalization:0": _below("indices", lambda use: use.least(0, 2)),
    "RotaryEmbedding:3": _only_in_onnx_domain(_below("positions", lambda use: use.least(0, 1))),
    "DictVectorizer:0": _vocabulary("string_vocabulary", "int64_vocabulary"),
    "LabelEncoder:0": _vocabulary("keys_strings", "keys_int64s", "classes_strings"),
    "TfIdfVectorizer:0": _vocabulary("pool_strings", "pool_int64s"),
    "OneHotEncoder:0 CategoryMapper:0": _vocabulary("cats_strings", "cats_int64s"),
    # Numbers that are not just any
    "Div:1 Mod:1 Reciprocal:0": _divisor,
    "Log:0 Sqrt:0 ReduceLogSum:0 BatchNormalization:4": _POSITIVE,
    "NegativeLogLikelihoodLoss:2 SoftmaxCrossEntropyLoss:2": _POSITIVE,
    "Pow:0": _base,
    "Pow:1": _within("exponents", 0.5, 2),
    "Acosh:0": _within("numbers from 1", 1, 10),
    "BitShift:1": _within("shifts", 0, 7),
    "Bernoulli:0": _within("probabilities", 0, 1),
    "RoiAlign:1": _within("coordinates", 0, 10),
    "QuantizeLinear:1 DequantizeLinear:1": _SCALE,
    "QLinearConv:1 QLinearConv:4 QLinearMatMul:1 QLinearMatMul:4": _SCALE,
    "QLinearConv:6 QLinearMatMul:6": _within("scales", 0.5, 1),
    "DequantizeLinear:2": _fixed("a zero point", 0),
    "Clip:1": _fixed("a lower bound", 0),
    "Clip:2": _fixed("an upper bound", 6),
    "Dropout:1": _fixed("a ratio", 0.5),
    "Dropout:2": _fixed("no training", 0),
    "NonMaxSuppression:2": _fixed("a count", 100),
    "NonMaxSuppression:3 NonMaxSuppression:4": _fixed("a threshold", 0.5),
    # Sound
    "HannWindow:0 HammingWindow:0 BlackmanWindow:0": _result_size("a length", 0),
    "STFT:1": _exactly("a step", _frame_step),
    "STFT:3": _exactly("a length", _frame_length),
    "MelWeightMatrix:0": _result_size("a count", 1),
    "MelWeightMatrix:1": _exactly("a length", lambda use: [2 * (_fixed_size(use.result_size(0)) - 1)]),
    "MelWeightMatrix:2": _fixed("a sample rate", SAMPLE_RATE),
    "MelWeightMatrix:3": _fixed("the lowest frequency", 0),
    "MelWeightMatrix:4": _fixed("the highest frequency", SAMPLE_RATE // 4),
    # Generating text
    "BeamSearch:1 WhisperBeamSearch:1": _exactly("a length", lambda use: [least(use.size(1)) + 32], lambda _: [64]),
    "GreedySearch:1 Sampling:1": _exactly("a length", lambda use: [least(use.size(1)) + 32]),
    "BeamSearch:3 WhisperBeamSearch:3": _fixed("beams", 2),
    "BeamSearch:2 BeamSearch:4 WhisperBeamSearch:2 WhisperBeamSearch:4 GreedySearch:2 Sampling:2": _fixed("a count", 1),
    "BeamSearch:5 BeamSearch:6 WhisperBeamSearch:5 WhisperBeamSearch:6 GreedySearch:3 Sampling:3": _fixed(
        "no penalty", 1
    ),
}
RULES = {
    (operator, int(position)): rule
    for places, rule in _RULES.items()
    for operator, position in (place.split(":") for place in places.split())
}
"""The rules by operator, and by the place among its inputs."""
