"""A session, or some of its nodes, runs on the CPU and not where it was asked to."""

from collections import Counter
from collections.abc import Iterator

from ort_profiles.findings.comparison import Comparison, listed
from ort_profiles.findings.side import CPU, Node, Side
from ort_profiles.records import Finding

KIND = "provider-fallback"
_SESSION_ADVICE = "Read ORT's warnings at session creation: most often a CUDA, cuDNN or TensorRT library is missing."


def find(comparison: Comparison) -> Iterator[Finding]:
    refused = list(_refused_providers(comparison))
    yield from refused
    reported = {stage for finding in refused for stage in finding.figures["stages"]}
    for good_stage, stage in comparison.stages:
        good, bad = comparison.good.nodes.get(good_stage), comparison.bad.nodes.get(stage)
        if good and bad and stage not in reported and not _asked_for_cpu(comparison.bad, stage):
            yield from _moved_nodes(comparison, stage, good, bad)


def _refused_providers(comparison: Comparison) -> Iterator[Finding]:
    for side in (comparison.bad, comparison.good):
        context, stages = side.profile.context, dict[tuple[str, str], list[str]]()
        for stage, providers in context.providers.items():
            if missing := [name for name in providers.asked if name not in providers.got]:
                stages.setdefault((missing[0], next(iter(providers.got), CPU)), []).append(stage)
        for (asked, got), names in stages.items():
            yield comparison.finding(
                KIND,
                asked,
                f"{context.candidate or side.profile.name} asked for {asked} but ran {listed(names)} on {got}, "
                "so the two sides were not measured on the same device.",
                _SESSION_ADVICE,
                comparison.slowdown if side is comparison.bad else None,
                whole_session=True,
                side="bad" if side is comparison.bad else "good",
                stages=names,
                asked=asked,
                got=got,
            )


def _asked_for_cpu(side: Side, stage: str | None) -> bool:
    providers = side.profile.context.providers.get(stage or "")
    return providers is not None and providers.asked == [CPU]


def _moved_nodes(comparison: Comparison, stage: str | None, good: list[Node], bad: list[Node]) -> Iterator[Finding]:
    provider = next((node.provider for node in (*bad, *good) if node.provider != CPU), None)
    before, after = (Counter(node.op_type for node in nodes if node.provider == CPU) for nodes in (good, bad))
    moved = after - before
    if provider is None or not moved or all(node.provider == CPU for node in good):
        return
    where = comparison.in_stage(stage)
    if all(node.provider == CPU for node in bad):
        text = f"Every node{where} now runs on the CPU, not on {provider}."
        yield comparison.finding(
            KIND, provider, text, _SESSION_ADVICE, comparison.slowdown, whole_session=True, stages=[stage]
        )
        return

    def time_on_cpu(nodes: list[Node]) -> float:
        return sum(node.cost.median for node in nodes if node.provider == CPU and node.op_type in moved)

    cost = time_on_cpu(bad) - time_on_cpu(good)
    copies = sum(node.op_type.startswith("Memcpy") for node in bad) - sum(n.op_type.startswith("Memcpy") for n in good)
    counts = listed((f"{count} {op_type}" for op_type, count in moved.most_common()), 6)
    yield comparison.finding(
        KIND,
        listed(op_type for op_type, _ in moved.most_common()),
        f"More nodes{where} run on the CPU and not on {provider}: {counts}"
        + (f", with {copies} more Memcpy nodes around them." if copies > 0 else ".")
        + comparison.part_of_slowdown(cost),
        f"Use operators, types and an opset that {provider} has kernels for; log_severity_level=0 says what it lacks.",
        cost,
        whole_session=False,
        stages=[stage],
        nodes=dict(moved),
        added_copies=max(copies, 0),
    )
