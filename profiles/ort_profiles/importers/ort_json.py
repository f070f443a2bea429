"""The JSON that ORT's profiler writes: one session, in microseconds."""

import codecs
import tempfile
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import numpy as np

from ort_profiles.errors import BadData
from ort_profiles.importers.base import Importer, Labels
from ort_profiles.importers.items import NO_SPAN, SPAN, ItemSpans, count_warmup
from ort_profiles.importers.ort_events import Event, read_events
from ort_profiles.records import ProfileFile
from ort_profiles.slices import NODE_SUFFIX, Integers, Kind, Label, Timings

RUN_NAME = "model_run"
MOST_LABELS = 50_000
"""Past this many, as where every node's shapes grow with each of many tokens, new shapes are not kept."""
_MICROSECOND = 1000
_COPIES = {"MemcpyHostToDevice": Kind.UPLOAD, "MemcpyDeviceToHost": Kind.DOWNLOAD}


class _PoolStatistics(msgspec.Struct):
    sub_threads: dict[str, msgspec.Raw] = {}


class OrtJson(Importer):
    is_one_stage = True

    def __init__(self, file: ProfileFile) -> None:
        super().__init__(file)
        self._numbers: dict[tuple[object, ...], int] = {}
        self._run_labels: list[int] = []
        self._is_from_ort = False

    @staticmethod
    def recognises(head: bytes) -> bool:
        return head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")

    def timings(self, labels: Labels) -> Iterator[Timings]:
        # A run is written after its nodes, and warm-up is known only at the end, so slices wait in a file.
        with tempfile.TemporaryFile() as waiting:
            runs = []
            for events in read_events(self.file.path):
                columns = self._columns(events, labels)
                np.save(waiting, columns)
                runs.append(columns[:, np.isin(columns[2], self._run_labels)])
            if not self._is_from_ort:
                raise BadData(f"{self.file.path} is JSON, but not an ORT profile: it has no Session or Node event.")
            spans = self._spans(np.concatenate(runs, axis=1))
            waiting.seek(0)
            for _ in runs:
                ts, dur, numbers, threads = np.load(waiting)
                found = spans.on_own_thread(threads, ts)
                # Kernels, and nodes under the parallel executor, are not on the thread that called run().
                elsewhere = found == NO_SPAN
                found[elsewhere] = spans.on_any_thread(ts[elsewhere])
                yield spans.timings(ts, dur, numbers, found)

    def _columns(self, events: list[Event], labels: Labels) -> Integers:
        """Rows of start, duration, label and thread."""
        events = [event for event in events if event.ph == "X" and event.dur is not None]
        keys = [
            (e.name, e.cat, e.tid, e.args.op_name, e.args.provider, e.args.stream, bytes(e.args.input_type_shape))
            for e in events
        ]
        for position, key in enumerate(keys):
            if key not in self._numbers:
                key = keys[position] = key if len(labels) < MOST_LABELS else (*key[:-1], b"")
                if key not in self._numbers:
                    self._numbers[key] = self._add_label(events[position], key[-1], labels)
        times = np.array([[event.ts for event in events], [event.dur for event in events]], dtype=float)
        ts, dur = np.rint(times * _MICROSECOND).astype(np.int64)
        numbers = [self._numbers[key] for key in keys]
        # The wall clock can step back during an event.
        return np.array([ts, dur.clip(0), numbers, [event.tid for event in events]], dtype=np.int64)

    def _add_label(self, event: Event, shape: bytes, labels: Labels) -> int:
        kind, stream = _kind(event), str(event.args.stream)
        number = labels[
            Label(
                name=event.name,
                category=event.cat,
                kind=kind,
                stage=self.file.stage,
                thread=event.tid,
                op_type=event.args.op_name,
                provider=event.args.provider,
                shape=_shape(shape),
                stream=int(stream) if stream.isdecimal() and len(stream) < 19 else None,
            )
        ]
        self._is_from_ort |= event.cat in ("Session", "Node")
        if kind == Kind.RUN:
            self._run_labels.append(number)
        if threads := _threads(event.args.thread_scheduling_stats):
            key = f"{self.file.stage}.threads"
            self.settings[key] = str(max(threads, int(self.settings.get(key, 0))))
        return number

    def _spans(self, runs: Integers) -> ItemSpans:
        ts, dur, _, threads = runs[:, np.argsort(runs[0], kind="stable")]
        warmup = self.file.warmup_runs
        if warmup is None:
            warmup = count_warmup(dur, slower_by=1.5, at_least=1)
        spans = np.zeros(len(ts), SPAN)
        # Start and duration are each rounded down, so a run may really end a microsecond later.
        spans["start"], spans["end"], spans["thread"] = ts, ts + dur + _MICROSECOND, threads
        spans["item"] = np.arange(len(ts))
        spans["warmup"][:warmup] = 1
        spans["warmup"][np.isin(spans["item"], self.file.other_runs)] = 1
        return ItemSpans(spans)


def _kind(event: Event) -> Kind:
    if event.cat == "Kernel":
        return _COPIES.get(event.name, Kind.COPY if event.name.startswith("Memcpy") else Kind.KERNEL)
    if event.cat == "Node" and event.name.endswith(NODE_SUFFIX):
        return Kind.NODE
    return Kind.RUN if event.name == RUN_NAME else Kind.OTHER


def _shape(raw: bytes) -> str | None:
    with suppress(msgspec.DecodeError):
        inputs = msgspec.json.decode(raw, type=list[dict[str, list[int]]])
        return " ".join(f"{dtype}[{','.join(map(str, dims))}]" for each in inputs for dtype, dims in each.items())
    return None


def _threads(raw: msgspec.Raw) -> int | None:
    """ORT writes an empty text when the session has no thread pool."""
    if bytes(raw) == b'""':
        return 1
    with suppress(msgspec.DecodeError):
        return 1 + len(msgspec.json.decode(raw, type=_PoolStatistics).sub_threads)
    return None
