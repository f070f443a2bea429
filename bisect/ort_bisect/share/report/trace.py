"""Every slice, in the Chrome JSON format that Perfetto opens."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from ort_profiles.slices import GPU_WORK, Label, Profile

_ARGUMENTS = ("stage", "op_type", "provider", "shape", "bytes")
_BATCH = 50_000


def write_trace(file: IO[bytes], profiles: Sequence[Profile]) -> None:
    """Each profile is a process, starting at its first slice. The first line has the checksum of the others."""
    checksum = hashlib.sha256()
    file.write(_first_line(checksum.hexdigest()))
    for piece in _rest(profiles):
        checksum.update(piece)
        file.write(piece)
    file.seek(0)
    file.write(_first_line(checksum.hexdigest()))


def is_trace(path: Path) -> bool:
    """Whether it is as `write_trace` left it."""
    with path.open("rb") as file:
        first = file.readline(200)
        return b"ort-bisect" in first and first == _first_line(hashlib.file_digest(file, "sha256").hexdigest())


def _first_line(checksum: str) -> bytes:
    about = json.dumps({"writer": "ort-bisect", "checksum": checksum[:16]})
    return f'{{"displayTimeUnit": "ns", "otherData": {about}, "traceEvents": [\n'.encode()


def _rest(profiles: Sequence[Profile]) -> Iterator[bytes]:
    events = (event for number, profile in enumerate(profiles, 1) for event in _events(profile, number))
    yield from ((f",\n{event}" if position else event).encode() for position, event in enumerate(events))
    yield b"\n]}\n"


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
