"""The names of a candidate's optimisers, learned from the candidate itself.

ONNX Runtime cannot list them. But each is a text in its library, and it ignores a name that it does not know. So every
text that could be a name is taken for one, and experiments show which do anything.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ort_common.devices import TENSORRT
from ort_harness.plan import Plan, StagePlan
from ort_harness.process.library import constants_of, library_of
from ort_harness.process.measure import Runtime, run_job
from ort_harness.process.watching import Limits

NAME = re.compile(rb"(?<=\0)[A-Z]\w{5,63}(?=\0)")
USUAL_WORDS = re.compile("Fus(e|ion)|Eliminat|Transformer|Optimi[sz]|Rewrite|Folding|Sharing|Remover|Propagat|Approx")


@dataclass(frozen=True)
class OptimiserNames:
    likely: list[str]
    """Those that read like an optimiser's name. This only saves experiments."""
    others: list[str]

    def __contains__(self, name: str) -> bool:
        return name in self.likely or name in self.others


def optimiser_names(runtime: Runtime) -> OptimiserNames:
    library = library_of(runtime)
    return _names_in(library) if library else OptimiserNames([], [])


@cache
def _names_in(library: Path) -> OptimiserNames:
    texts = {text.decode() for text in NAME.findall(constants_of(library))}
    # The linker keeps GeluFusion only as the end of BiasGeluFusion.
    ends = {text[start.start() :] for text in texts for start in re.finditer("(?<![A-Z])[A-Z]|[A-Z][a-z]", text)}
    likely = {name for name in ends if USUAL_WORDS.search(name)}
    return OptimiserNames(sorted(likely), sorted(texts - likely))


def active_optimisers(stages: Sequence[StagePlan], runtime: Runtime, limits: Limits, seconds: float) -> list[str]:
    """Those that change one of the stages' graphs, or whether it loads, as far as `seconds` allow to find them."""
    # TensorRT's part of a graph cannot be saved, and takes minutes to make.
    savable = [replace(stage, providers=[p for p in stage.providers if p != TENSORRT.provider]) for stage in stages]
    names, plan = optimiser_names(runtime), Plan("optimisers", stages=savable)
    job = run_job(
        "pipeline.active_optimisers", plan, runtime, limits, groups=[names.likely, names.others], seconds=seconds
    )
    return list(job["active"])
