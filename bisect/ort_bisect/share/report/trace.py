"""Every slice, in the Chrome JSON format that Perfetto opens."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from ort_profiles.slices import GPU_WORK, Label, Profile

_OPENING = b'{"displayTimeUnit": "ns", "otherData": {"writer": "ort-bisect"}, "traceEvents": [\n'
_ARGUMENTS = ("stage", "op_type", "provider", "shape", "bytes")
_BATCH = 50_000


def write_trace(file: IO[bytes], profiles: Sequence[Profile]) -> None:
    """Each profile is a process, starting at its first slice."""
    file.write(_OPENING)
    events = (event for number, profile in enumerate(profiles, 1) for event in _events(profile, number))
    file.writelines((f",\n{event}" if position else event).encode() for position, event in enumerate(events))
    file.write(b"\n]}\n")


def is_trace(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING


def _events(profile: Profile, process: int) -> Iterator[str]:
    yield json.dumps({"ph": "M", "name": "process_name", "pid": process, "args": {"name": profile.name}})
    # Perfetto takes a thread's id to be unique across processes.
    names = dict.fromkeys(map(_track, profile.labels))
    tracks = {track: process * 1_000_000 + number for number, track in enumerate(names)}
    for track, thread in tracks.items():
        yield json.dumps({"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": {"name": track}})
    openings = [_opening(label, process, tracks[_track(label)]) for label in profile.labels]
    zero = int(profile.timings["ts"][0]) if len(profile.timings) else 0
    for start in range(0, len(profile.timings), _BATCH):
        for ts, dur, label, item, warmup in profile.timings[start : start + _BATCH].tolist():
            times = f'"ts": {(ts - zero) / 1000}, "dur": {dur / 1000}'
            yield f'{openings[label]}, "item": {item}, "warmup": {warmup}}}, {times}}}'


def _opening(label: Label, process: int, thread: int) -> str:
    """An event up to the end of its fixed arguments, so that this much is encoded once for each label."""
    arguments = {"kind": label.kind} | {
        key: getattr(label, key) for key in _ARGUMENTS if getattr(label, key) is not None
    }
    event = {"ph": "X", "name": label.name, "cat": label.category, "pid": process, "tid": thread, "args": arguments}
    return json.dumps(event).removesuffix("}}")


def _track(label: Label) -> str:
    """The name of a slice's track. Slices on one track must nest, so two profilers' stay apart."""
    if label.kind in GPU_WORK:
        return f"GPU {label.device or 0} stream {label.stream} {label.stream_kind or ''}".strip()
    if label.category in ("NVTX", "Api"):
        return f"thread {label.thread} {label.category}"
    return f"{label.stage} thread {label.thread}"
