"""Decides which of a model's inputs come from earlier stages."""

from collections.abc import Collection, Mapping

from ort_harness.errors import BadWorkload, unknown
from ort_harness.model.signature import Tensor
from ort_harness.model.state import present_for
from ort_harness.plan import InputPlan

EarlierOutputs = Mapping[str, list[Tensor] | None]
"""Each earlier stage's outputs, in order. A function's are None: they are known only when it runs."""


def wire_named(tensor: Tensor, source: str, earlier: EarlierOutputs) -> InputPlan:
    """Follows `from = "stage.output"`, or `from = "stage"` for a stage with one output."""
    for stage, outputs in earlier.items():
        if outputs is None and (source == stage or source.startswith(f"{stage}.")):
            return InputPlan(tensor.name, stage, source[len(stage) + 1 :] or None)
        for output in outputs or []:
            if source == f"{stage}.{output.name}" or (source == stage and outputs == [output]):
                return _checked(tensor, stage, output)
    known = [f"{stage}.{output.name}" for stage, outputs in earlier.items() for output in outputs or []]
    raise BadWorkload(f"input '{tensor.name}': {unknown('output of an earlier stage', source, known)}")


def wire_open(
    tensors: list[Tensor], earlier: EarlierOutputs, cache: Collection[str], *, must_chain: bool
) -> dict[str, InputPlan]:
    """Wires inputs to earlier outputs of the same name, then to the previous stage's other outputs that fit.

    The inputs of a decoder's `cache` take only what is named after them, since they would fit each other's.
    """
    if not earlier:
        return {}
    previous, previous_outputs = list(earlier.items())[-1]
    by_name = {output.name: (stage, output) for stage, outputs in earlier.items() for output in outputs or []}
    if previous_outputs is None:
        return {tensor.name: InputPlan(tensor.name, previous) for tensor in tensors}
    sources = {each.name: each.name if each.name in by_name else present_for(each.name, by_name) for each in tensors}
    wired = {each.name: _checked(each, *by_name[source]) for each in tensors if (source := sources[each.name])}
    taken = {*wired, *(plan.from_output for plan in wired.values())}
    spare = [output for output in previous_outputs if output.name not in taken]
    for tensor in tensors:
        fitting = [output for output in spare if output.fits(tensor)]
        if tensor.name not in wired and tensor.name not in cache and fitting:
            spare.remove(fitting[0])
            wired[tensor.name] = InputPlan(tensor.name, previous, fitting[0].name)
    if tensors and must_chain and not wired:
        raise BadWorkload(
            f"input {tensors[0]} fits no output of stage '{previous}': {', '.join(map(str, previous_outputs))}. "
            "Check the stages' order, or give the input a 'from', 'range' or 'file'."
        )
    return wired


def _checked(tensor: Tensor, stage: str, output: Tensor) -> InputPlan:
    if not output.fits(tensor):
        raise BadWorkload(
            f"input {tensor} does not fit output {output} of stage '{stage}'. Give it another 'from', or a 'range'."
        )
    return InputPlan(tensor.name, stage, output.name)
