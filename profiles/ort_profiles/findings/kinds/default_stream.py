"""Work moved to CUDA's default stream, or streams became blocking. Either makes streams wait for each other."""

from collections.abc import Iterator

from ort_common.sentences import NOTHING, joined, listed, public, say
from ort_profiles.findings.comparison import Comparison, stage_figure
from ort_profiles.findings.kind import Cause, FindingKind, SourceArea
from ort_profiles.findings.side import Side
from ort_profiles.records import Finding
from ort_profiles.slices import GPU_WORK, Kind

KIND = FindingKind(
    name="default-stream", gain="off-default-stream", cause=Cause.SCHEDULING, points_at=lambda _: SourceArea.STREAMS
)

LEAST_RISE = 0.25
"""In the part of that work's time which is spent on such streams."""

_WORK = {Kind.UPLOAD: "uploads", Kind.DOWNLOAD: "downloads", Kind.COPY: "device copies", Kind.KERNEL: "kernels"}


def find(comparison: Comparison) -> Iterator[Finding]:
    yield from _moved_to_default(comparison)
    yield from _became_blocking(comparison)


def _moved_to_default(comparison: Comparison) -> Iterator[Finding]:
    for kind, work in _WORK.items():
        for stage, (good, bad) in _shares(comparison, kind, "default").items():
            streams = _streams(comparison.bad, "default")
            was, now = comparison.in_order(good, bad)
            text = say(
                "{work}{where} moved {to} the default stream (stream {streams}): {now:.0%} of their time is there, "
                "{up} from {was:.0%}. The default stream and every blocking stream wait for each other.",
                work=public(work.capitalize()),
                where=comparison.in_stage(stage),
                to=comparison.worded("to", "off"),
                streams=listed(map(public, streams), 4),
                now=now,
                up=comparison.worded("up", "down"),
                was=was,
            )
            yield comparison.finding(
                KIND,
                public(work),
                text,
                NOTHING,
                None,
                stage=stage_figure(stage),
                good_on_default=round(good, 4),
                bad_on_default=round(bad, 4),
                streams=streams,
            )


def _became_blocking(comparison: Comparison) -> Iterator[Finding]:
    if stages := _shares(comparison, Kind.KERNEL, "blocking"):
        good, bad = (_streams(side, "blocking") for side in (comparison.good, comparison.bad))
        was, now = comparison.in_order(len(good), len(bad))
        if comparison.is_gain:
            change = say("Fewer streams are blocking: {now} of those in use, down from {was}.", now=now, was=was)
        else:
            change = say("Streams became blocking: {now} of those in use, up from {was}.", now=now, was=was)
        if _streams(comparison.bad, "default"):
            effect = say("Such streams wait for the work on the default stream.")
        else:
            effect = say("Such streams wait for any work on the default stream, such as a decoder's.")
        yield comparison.finding(
            KIND,
            say("blocking streams"),
            joined([change, effect]),
            NOTHING,
            None,
            stages=list(map(stage_figure, stages)),
            good_blocking=good,
            bad_blocking=bad,
        )


def _shares(comparison: Comparison, kind: Kind, stream_kind: str) -> dict[str | None, tuple[float, float]]:
    """The stages in which clearly more of this work is on such streams, with the share on each side."""
    good, bad = (
        _share_by_stage(side, kind, stream_kind, comparison.stages_match) for side in (comparison.good, comparison.bad)
    )
    pairs = {
        stage: (good[before], bad[stage]) for before, stage in comparison.stages if before in good and stage in bad
    }
    return {stage: shares for stage, shares in pairs.items() if shares[1] - shares[0] >= LEAST_RISE}


def _share_by_stage(side: Side, kind: Kind, stream_kind: str, by_stage: bool) -> dict[str | None, float]:
    times: dict[str | None, dict[str, int]] = {}
    groups = side.profile.grouped(
        side.gpu_work(kind), lambda label: (label.stage if by_stage else None, label.stream_kind)
    )
    for (stage, found), timings in groups:
        if found is not None:
            times.setdefault(stage, {})[found] = int(timings["dur"].sum())
    return {stage: each.get(stream_kind, 0) / max(sum(each.values()), 1) for stage, each in times.items()}


def _streams(side: Side, stream_kind: str) -> list[int]:
    used = side.profile.grouped(side.gpu_work(*GPU_WORK), lambda label: (label.stream, label.stream_kind))
    return sorted(stream for (stream, found), _ in used if found == stream_kind and stream is not None)
