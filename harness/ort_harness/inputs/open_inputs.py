"""Plans the inputs of one model that are generated: first all their shapes, then their values."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace

import numpy as np

from ort_harness.errors import BadWorkload
from ort_harness.inputs.files import InputValue
from ort_harness.inputs.generated import generate, numbers_in, require_generable
from ort_harness.inputs.operator_needs import Need
from ort_harness.inputs.saved import SavedInputs
from ort_harness.inputs.sizes import Draws, Sizes
from ort_harness.inputs.values import ValueChooser
from ort_harness.inputs.variants import TIMED, VARIANTS, Variant
from ort_harness.inputs.wish import InputWish
from ort_harness.model.signature import Signature, Tensor
from ort_harness.plan import AxisSize, Drawn, Generated, InputPlan, most


@dataclass(frozen=True)
class OpenInputs:
    model: Signature
    wishes: Mapping[str, InputWish]
    """For every input, what the workload file and the command line say."""
    dims: Mapping[str, int | str]
    draws: Draws
    counterparts: Mapping[str, InputPlan]
    """The same inputs in the workload that this one is compared with."""
    variants: Sequence[Variant] = (TIMED, *VARIANTS)
    """The timed kind comes first."""
    fitted: Collection[str] = ()
    """The inputs that the runner fits to each item's data."""

    def plans(self, tensors: list[Tensor], spare: Collection[str], saved: SavedInputs) -> dict[str, InputPlan]:
        """A plan for each of the tensors. A `spare` one is left out if it cannot be generated."""
        plans = self._plans(tensors, spare, saved, self.variants[0])
        generated = {name: plan.generated for name, plan in plans.items() if plan.generated}
        variants: dict[str, dict[str, Generated]] = {}
        for variant in self.variants[1:]:
            with suppress(BadWorkload):
                varied = self._plans([each for each in tensors if each.name in generated], spare, saved, variant)
                made = {name: plan.generated for name, plan in varied.items() if plan.generated}
                if made.keys() == generated.keys() and made not in (generated, *variants.values()):
                    variants[variant.name] = made
        for name, timed in generated.items():
            own = {variant: made[name] for variant, made in variants.items() if made[name] != timed}
            plans[name] = replace(plans[name], variants=own)
        return plans

    def _plans(
        self, tensors: list[Tensor], spare: Collection[str], saved: SavedInputs, variant: Variant
    ) -> dict[str, InputPlan]:
        sizes = Sizes(self.model, {name: self.draws.size(size, name) for name, size in self.dims.items()}, variant)
        given: dict[str, Sequence[AxisSize | None]] = {name: min(seen) for name, seen in saved.shapes.items()}
        given |= {each.name: shape for each in tensors if (shape := self._given_shape(each, variant)) is not None}
        for name, shape in given.items():
            sizes.learn(self.model.takes[name], shape)
        shapes = {name: sizes.completed(self.model.takes[name], shape) for name, shape in given.items()}
        for tensor in tensors:
            with _skipping_errors_if(tensor.name in spare):
                require_generable(tensor)
                self._require_steady_sizes(tensor, saved)
                if tensor.name not in shapes:
                    shapes[tensor.name] = [] if tensor.is_map else sizes.choose(tensor)
        varying = [name for name, seen in saved.shapes.items() if len(seen) > 1]
        chooser, plans = ValueChooser(self.model, sizes, shapes, varying), {}
        for tensor in (tensor for tensor in tensors if tensor.name in shapes):
            with _skipping_errors_if(tensor.name in spare):
                plan = self._plan(tensor, chooser, saved)
                plans[tensor.name] = replace(plan, guessed=[*sizes.guessed(tensor), *plan.guessed])
        return plans

    def _given_shape(self, tensor: Tensor, variant: Variant) -> Sequence[AxisSize | None] | None:
        wish, other = self.wishes[tensor.name], self._counterpart(tensor, variant)
        if wish.shape is not None:
            return self.draws.shape(wish.shape, tensor)
        if wish.value is not None and (shape := tensor.shape_holding(len(numbers_in(wish.value, tensor)))) is not None:
            return list(shape)
        if other and other.generated and other.name != tensor.name:
            return other.generated.sizes or list(other.generated.shape)
        return None

    def _require_steady_sizes(self, tensor: Tensor, saved: SavedInputs) -> None:
        """A generated input cannot share a dimension whose size changes within the saved data."""
        for name, seen in saved.shapes.items() if tensor.name not in self.fitted else ():
            for dim, found in zip(self.model.takes[name].dims or [], zip(*seen, strict=False), strict=False):
                if len(set(found)) > 1 and dim and dim in (tensor.dims or []):
                    raise BadWorkload(
                        f"'{dim}' changes within the data, which lacks input {tensor}. Add it to the data."
                    )

    def _plan(self, tensor: Tensor, chooser: ValueChooser, saved: SavedInputs) -> InputPlan:
        wish, shape = self.wishes[tensor.name], chooser.shapes[tensor.name]
        if wish.value is None and not wish.range:
            need = self._like_counterpart(tensor, chooser.choose(tensor), chooser.sizes.variant)
            return replace(generate(tensor, shape, need, wish.seed), guessed=["values"])
        values = () if wish.value is None else self._values(tensor, wish.value, shape)
        keys = chooser.choose(tensor).vocabulary if tensor.is_map else ()
        plan = generate(tensor, shape, Need("", values, wish.range, keys), wish.seed)
        if len(values) <= 1 or plan.draws_sizes or chooser.is_setting(tensor):
            return plan
        # The values are data, so they go into a file: plans go into every bundle, and files stay private.
        assert plan.generated
        array = np.resize(np.array(values, tensor.dtype), plan.generated.shape)
        value: InputValue = array
        if tensor.is_map:
            value = dict(zip(keys, array, strict=True))
        elif tensor.container:
            value = [array]
        saved.add(tensor, value, "the given values")
        return saved.plan(tensor)

    def _values(self, tensor: Tensor, given: str | Sequence[float | str], shape: list[AxisSize]) -> list[float | Drawn]:
        numbers = numbers_in(given, tensor)
        if len(numbers) not in (1, math.prod(map(most, shape)), *shape[-1:]):
            raise BadWorkload(f"{len(numbers)} values do not fill input {tensor}. Give one, one row, or all of them.")
        if len(numbers) > 1 and any(isinstance(size, Drawn) for size in shape):
            raise BadWorkload(f"input {tensor} changes its shape, so a list of values cannot fill it. Give one value.")
        return [self.draws.size(each, (each, 0)) if isinstance(each, str) else each for each in numbers]

    def _like_counterpart(self, tensor: Tensor, own: Need, variant: Variant) -> Need:
        """The values of the input's counterpart if this model can take them, so that both are fed the same."""
        other = self._counterpart(tensor, variant)
        if not (other and (made := other.generated)):
            return own
        # Exact values follow the sizes, which the two workloads may set apart on purpose.
        is_exact = own.values or made.values or made.low == made.high
        if other.name == tensor.name and (is_exact or "values" not in other.guessed):
            return own
        if own.role and own.range and not own.range[0] <= made.low <= made.high <= own.range[1]:
            return own
        bounds = None if made.order == "vocabulary" else (made.low, made.high)
        return Need(other.note, made.values, bounds, other.vocabulary, made.tail)

    def _counterpart(self, tensor: Tensor, variant: Variant) -> InputPlan | None:
        """The same input in the other workload, if it was generated there and would fit here."""
        other = self.counterparts.get(tensor.name)
        if not (other and other.generated):
            return None
        made = other.variants.get(variant.name, other.generated)
        return replace(other, generated=made) if made.dtype == tensor.dtype and tensor.allows(made.shape) else None


def _skipping_errors_if(is_spare: bool) -> AbstractContextManager[None]:
    return suppress(BadWorkload) if is_spare else nullcontext()
