"""Turns evidence into clues, each with its importance."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ort_bisect.suspects import areas, optimisers
from ort_bisect.suspects.clue import Clue, any_word
from ort_bisect.suspects.evidence import Evidence
from ort_bisect.suspects.failures import failure
from ort_bisect.suspects.kernels import gpu_function, operator_places
from ort_bisect.suspects.lines import Line
from ort_bisect.suspects.nodes import node_factor
from ort_bisect.suspects.source import Source
from ort_profiles.findings.kind import (
    Cause,
    ChangedOption,
    GpuKernel,
    GraphRewrite,
    Mechanism,
    OperatorCode,
    SourceArea,
    names_in,
)
from ort_profiles.findings.kinds import kind_of, pointer_of
from ort_profiles.records import Finding

MAX_FINDINGS = 8
ONLY_A_CHECK = 0.5
_CHECK = re.compile(
    r'\s*((return )?(ORT_(ENFORCE|RETURN_IF(_NOT)?|THROW|MAKE_STATUS)|(static_)?assert|V?LOGS\w*)\(|(<< *)?")'
)
"""A line that refuses or logs something, and so hardly changes the time or the results of a run that succeeds."""


def clues_of_settings(evidence: Evidence, source: Source) -> list[tuple[Clue, float]]:
    clues = [clue for settings in evidence.settings for clue in _of_settings(settings, source)]
    return [(clue, 1 / rank**2) for rank, clue in enumerate(clues, 1)]


def clues_of_symptoms(evidence: Evidence, source: Source) -> list[tuple[Clue, float]]:
    """A finding counts by its share. One profile can get that share wrong, so its rank sets a floor."""
    clues = [(failure(evidence.error, source), 1.0)] if evidence.error else []
    for finding in _telling(evidence.findings)[:MAX_FINDINGS]:
        if clue := _of_finding(finding, evidence, source):
            rank = len(clues) + 1
            clues.append((clue, min(1, max(finding.share or 1 / rank, 0.7 / rank**2))))
    return clues


def _telling(findings: Sequence[Finding]) -> list[Finding]:
    """Without outputs that first differ at an operator which came or went: the changed graph explains those."""
    pointers = list(map(pointer_of, findings))
    rewritten = {name for each in pointers if isinstance(each, GraphRewrite) for name in (*each.added, *each.removed)}
    return [
        finding
        for finding, pointer in zip(findings, pointers, strict=True)
        if kind_of(finding).cause != Cause.OUTPUTS
        or not (isinstance(pointer, OperatorCode) and pointer.op_type in rewritten)
    ]


def _of_settings(settings: Mapping[str, Any], source: Source) -> Iterator[Clue]:
    yield from (optimisers.optimiser(name, source) for name in settings.get("disabled_optimizers", ()))
    yield from filter(None, map(areas.area_of, [*settings.get("session_options", ()), *settings.get("config", ())]))
    for options in settings.get("provider_options", {}).values():
        yield from (areas.provider_option(key, source) for key in options)


def _of_finding(finding: Finding, evidence: Evidence, source: Source) -> Clue | None:
    match pointer_of(finding):
        case OperatorCode(operator) if operator:
            inputs = " ".join(names_in(finding, "inputs"))
            words = evidence.attributes.get(operator, ())
            for_node = node_factor(operator, words, inputs)

            def factor(line: Line) -> float:
                return ONLY_A_CHECK if _CHECK.match(line.statement) else for_node(line)

            return Clue(operator, list(operator_places(operator, source, factor)), any_word([operator, *words]))
        case GpuKernel(name):
            return gpu_function(name, source)
        case GraphRewrite(added, removed):
            return optimisers.changed_graph(added, removed, source)
        case ChangedOption(option):
            return areas.changed_option(option)
        case Mechanism(name):
            return areas.area_of(name)
        case SourceArea() as area:
            return areas.SOURCE_AREAS[area]
    return None
