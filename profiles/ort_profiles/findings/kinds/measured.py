"""The kinds that experiments find, and that no profile shows."""

from ort_profiles.findings.kind import Cause, FindingKind, GraphRewrite, OperatorCode, Pointer, mechanism_of, names_in
from ort_profiles.records import Finding


def _first_to_differ(finding: Finding) -> Pointer | None:
    operators, nodes = names_in(finding, "op_type", "fused_with"), names_in(finding, "node", "fused_nodes")
    if len(operators) > 1:
        return GraphRewrite(added=[], removed=operators, nodes=nodes)
    return OperatorCode(operators[0], nodes) if operators else None


OUTPUT_CHANGED = FindingKind(name="output-changed", cause=Cause.OUTPUTS, points_at=_first_to_differ)
MORE_MEMORY = FindingKind(name="more-memory", gain="less-memory", points_at=mechanism_of)
SLOWER_FIRST = FindingKind(name="slower-first", gain="faster-first", points_at=mechanism_of)
LEAK = FindingKind(name="leak", gain="less-leak", points_at=mechanism_of)
MORE_CPU = FindingKind(name="more-cpu", gain="less-cpu", points_at=mechanism_of)
BUILT_DIFFERENTLY = FindingKind(name="built-differently", points_at=lambda _: None, is_vague=True)

KINDS = (OUTPUT_CHANGED, MORE_MEMORY, SLOWER_FIRST, LEAK, MORE_CPU, BUILT_DIFFERENTLY)
