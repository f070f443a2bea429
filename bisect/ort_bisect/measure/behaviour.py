"""What a program does beside its sessions' results: how many calls it makes, which raise, and what it prints.

A program may vary in these by itself. So a difference counts only once it is known to be steady.
"""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from ort_harness.outputs.calls import ProgramCalls, StageCalls
from ort_harness.outputs.comparing import OutputChange
from ort_harness.outputs.noted import has_rounded_inputs, shared_inputs


class Trait(StrEnum):
    """Of a stage, the gravest first."""

    FAILS_TO_LOAD = "fails to load"
    RAISES = "raises"
    RAISING_INPUTS = "raising inputs"
    """How many, since an error that the program expects must not hide new ones."""
    IS_CALLED = "is called"
    COUNT = "count"
    COUNT_OF_INPUT = "count of an input"
    """It shows calls that go missing beside others whose number varies."""
    PRINTS = "prints"
    """Of the program as a whole."""
    RESPONDS = "responds"
    """Of a field of a service's responses, whose name stands in place of the stage's."""


class Fact(NamedTuple):
    trait: Trait
    stage: str = ""
    inputs: int = 0
    """Their digest, for a trait of one input."""

    def __str__(self) -> str:
        """Its key in `Workload.is_steady`."""
        return f"{self.trait}:{self.stage}:{self.inputs}"


ERRORS = (Trait.FAILS_TO_LOAD, Trait.RAISES, Trait.RAISING_INPUTS)
PRINTED = Fact(Trait.PRINTS)
NO_CALLS = StageCalls()


def differing_facts(old: ProgramCalls, new: ProgramCalls, *, of_one_side: bool = False) -> list[Fact]:
    """Those about their stages. An input that one side lacks is left out if rounding may have changed its digest."""
    facts = []
    for stage in {**old.stages, **new.stages}:
        sides = [side.stages.get(stage, NO_CALLS) for side in (old, new)]
        before, after = map(_traits, sides)
        facts += [Fact(trait, stage) for trait in before if before[trait] != after[trait]]
        one, other = (Counter(call.inputs for call in side.noted) for side in sides)
        counted = one & other if not of_one_side and has_rounded_inputs(*sides) else one | other
        facts += [Fact(Trait.COUNT_OF_INPUT, stage, inputs) for inputs in counted if one[inputs] != other[inputs]]
    return facts


def call_changes(old: ProgramCalls, new: ProgramCalls, is_steady: Mapping[str, bool]) -> list[OutputChange]:
    """One for each stage whose calls differ steadily.

    An input that only one side has is no proof, since rounding can tip a program's choice. It leaves a gap in coverage.
    """
    shared = {
        (name, inputs)
        for name in old.stages.keys() & new.stages.keys()
        for inputs in shared_inputs(old.stages[name], new.stages[name])
    }
    stages = dict.fromkeys(
        fact.stage
        for fact in differing_facts(old, new)
        if is_steady.get(str(fact)) and (fact.trait != Trait.COUNT_OF_INPUT or (fact.stage, fact.inputs) in shared)
    )
    return [_change(stage, old.stages.get(stage, NO_CALLS), new.stages.get(stage, NO_CALLS)) for stage in stages]


def new_error(before: StageCalls, after: StageCalls) -> str:
    """One that only `after` has had, or nothing."""
    if after.load_error and not before.load_error:
        return after.load_error
    taken = {call.inputs.digest for call in before.kept}
    new = {digest: error for digest, error in after.raised.items() if digest not in before.raised}
    of_equal_inputs = [error for digest, error in new.items() if digest in taken]
    of_a_new_kind = [error for error in new.values() if error not in before.raised.values()]
    further = list(new.values()) if len(after.raised) > len(before.raised) else []
    return next(iter(of_equal_inputs + of_a_new_kind + further), "")


def _traits(calls: StageCalls) -> dict[Trait, int]:
    return {
        Trait.FAILS_TO_LOAD: bool(calls.load_error),
        Trait.RAISES: bool(calls.raised),
        Trait.RAISING_INPUTS: len(calls.raised),
        Trait.IS_CALLED: bool(calls.count),
        Trait.COUNT: calls.count,
    }


def _change(stage: str, old: StageCalls, new: StageCalls) -> OutputChange:
    text = f"had {old.count:,} calls that succeeded, and has {new.count:,}"
    if error := new_error(old, new):
        text += ". Making its session now fails" if error == new.load_error else ". Calls now raise"
    elif error := new_error(new, old):
        text += ". Making its session used to fail" if error == old.load_error else ". Calls used to raise"
    return OutputChange(f"{stage} calls", text, stage=stage, error=error)
