"""A session, or some of its nodes, runs on the CPU and not where it was asked to."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ort_common.sentences import NOTHING, joined, listed, named, private, public, say
from ort_profiles.findings.comparison import SHRINK, Comparison, stage_figure
from ort_profiles.findings.kind import Cause, FindingKind, SourceArea
from ort_profiles.findings.kinds.graph_changed import counted_operators
from ort_profiles.findings.side import CPU, Node, Side
from ort_profiles.records import Finding

KIND = FindingKind(
    name="provider-fallback", gain="provider-regained", cause=Cause.OPERATORS, points_at=lambda _: SourceArea.PLACEMENT
)

_SESSION_ADVICE = say("Most often a CUDA, cuDNN or TensorRT library is missing. `ort-bisect doctor` may say more.")


def find(comparison: Comparison) -> Iterator[Finding]:
    refused = list(_refused_providers(comparison))
    # Either side's refusal is reported when looking for losses, and needs mending whichever side is faster.
    if not comparison.is_gain:
        for finding in refused:
            yield replace(finding, advice=_SESSION_ADVICE) if finding.figures["whole_session"] else finding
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
            if stage not in names:
                names.append(stage)
    for (which, asked, got), names in stages.items():
        profile = (comparison.good if which == "good" else comparison.bad).profile
        where = listed(map(named, names), 4)
        problem = say("asked for {asked} but ran {stages} on {got}", asked=named(asked), stages=where, got=named(got))
        if which == "both":
            text = say("Both sides {problem}.", problem=problem)
        else:
            who = named(profile.context.candidate) or private(profile.name, instead="One side")
            text = say(
                "{who} {problem}, so the two sides were not measured on the same device.", who=who, problem=problem
            )
        yield comparison.finding(
            KIND,
            named(asked),
            text,
            NOTHING,
            {"bad": comparison.slowdown, "good": None, "both": 0}[which],
            # A program's libraries may ask for CUDA whatever the wheel.
            whole_session=which != "both" or not comparison.bad.weights,
            side=public(which),
            stages=[named(name) for name in names],
            asked=named(asked),
            got=named(got),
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
    where, device = comparison.in_stage(stage), named(provider)
    if all(node.provider == CPU for node in bad):
        if comparison.is_gain:
            text = say("Nodes{where} now run on {provider}, where all ran on the CPU.", where=where, provider=device)
        else:
            text = say("Every node{where} now runs on the CPU, not on {provider}.", where=where, provider=device)
        yield comparison.finding(
            KIND, device, text, _SESSION_ADVICE, comparison.slowdown, whole_session=True, stages=[stage_figure(stage)]
        )
        return

    def time_on_cpu(nodes: list[Node]) -> float:
        return sum(node.cost.median for node in nodes if node.provider == CPU and node.op_type in moved)

    cost = time_on_cpu(bad) - time_on_cpu(good)
    copies = sum(node.op_type.startswith("Memcpy") for node in bad) - sum(n.op_type.startswith("Memcpy") for n in good)
    around = say(
        ", with {count} {more} Memcpy nodes around them", count=copies, more=comparison.worded("more", "fewer")
    )
    text = say(
        "{more} nodes{where} run on the CPU and not on {provider}: {nodes}{copies}.",
        more=comparison.worded("More", "Fewer"),
        where=where,
        provider=device,
        nodes=counted_operators(moved.most_common()),
        copies=around if copies > 0 else NOTHING,
    )
    yield comparison.finding(
        KIND,
        listed((named(op_type) for op_type, _ in moved.most_common()), 4),
        joined([text, comparison.part_of_slowdown(cost)]),
        SHRINK,
        cost,
        whole_session=False,
        stages=[stage_figure(stage)],
        nodes=dict(moved),
        added_copies=max(copies, 0),
    )
