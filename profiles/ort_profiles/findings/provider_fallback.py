"""A session, or some of its nodes, runs on the CPU and not where it was asked to."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ort_profiles.findings.comparison import SHRINK, Comparison, listed
from ort_profiles.findings.side import CPU, Node, Side
from ort_profiles.records import Finding

KIND = "provider-fallback"
_SESSION_ADVICE = "Most often a CUDA, cuDNN or TensorRT library is missing. `ort-bisect doctor` may say more."


def find(comparison: Comparison) -> Iterator[Finding]:
    refused = list(_refused_providers(comparison))
    # Either side's refusal is reported when looking for losses, and needs mending whichever side is faster.
    yield from (
        ()
        if comparison.is_gain
        else (replace(finding, advice=_SESSION_ADVICE * finding.figures["whole_session"]) for finding in refused)
    )
    reported = {stage for finding in refused for stage in finding.figures["stages"]}
    for good_stage, stage in comparison.stages:
        good, bad = comparison.good.nodes.get(good_stage), comparison.bad.nodes.get(stage)
        if good and bad and stage not in reported and not _asked_for_cpu(comparison.bad, stage):
            yield from _moved_nodes(comparison, stage, good, bad)


def _refused_providers(comparison: Comparison) -> Iterator[Finding]:
    good, bad = _refusals(comparison.good), _refusals(comparison.bad)
    stages: dict[tuple[str, str, str], list[str]] = {}
    for which, own, other in (("bad", bad, good), ("good", good, bad)):
        for stage, refusal in own.items():
            names = stages.setdefault(("both" if other.get(stage) == refusal else which, *refusal), [])
            names += [] if stage in names else [stage]
    for (which, asked, got), names in stages.items():
        profile, problem = (
            (comparison.good if which == "good" else comparison.bad).profile,
            f"asked for {asked} but ran {listed(names)} on {got}",
        )
        who = profile.context.candidate or profile.name
        text = f"{who} {problem}, so the two sides were not measured on the same device."
        yield comparison.finding(
            KIND,
            asked,
            f"Both sides {problem}." if which == "both" else text,
            "",
            {"bad": comparison.slowdown, "good": None, "both": 0}[which],
            # A program's libraries may ask for CUDA whatever the wheel.
            whole_session=which != "both" or not comparison.bad.weights,
            side=which,
            stages=names,
            asked=asked,
            got=got,
        )


def _refusals(side: Side) -> dict[str, tuple[str, str]]:
    """By stage, the first provider that it lacks and the one that it got."""
    return {
        stage: (missing[0], next(iter(providers.got), CPU))
        for stage, providers in side.profile.context.providers.items()
        if (missing := [name for name in providers.asked if name not in providers.got])
    }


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
        text = comparison.worded(
            f"Every node{where} now runs on the CPU, not on {provider}.",
            f"Nodes{where} now run on {provider}, where all ran on the CPU.",
        )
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
        f"{comparison.worded('More', 'Fewer')} nodes{where} run on the CPU and not on {provider}: {counts}"
        + (f", with {copies} {comparison.worded('more', 'fewer')} Memcpy nodes around them." if copies > 0 else ".")
        + comparison.part_of_slowdown(cost),
        SHRINK,
        cost,
        whole_session=False,
        stages=[stage],
        nodes=dict(moved),
        added_copies=max(copies, 0),
    )
