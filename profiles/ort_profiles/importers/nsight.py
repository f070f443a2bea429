"""Nsight Systems' SQLite export: NVTX ranges, CUDA calls and GPU work, in nanoseconds."""

import re
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from gzip import GzipFile
from pathlib import Path

import msgspec
import numpy as np

from ort_profiles.errors import BadData
from ort_profiles.importers.base import Importer, Labels, open_content
from ort_profiles.importers.items import NO_SPAN, SPAN, ItemSpans, count_warmup
from ort_profiles.importers.nsight_tables import COPIES, GRAPHS, ID_MASK, KERNELS, MEMSETS, NsightRows, NsightTables
from ort_profiles.records import ProfileFile
from ort_profiles.slices import MAX_TIME_NS, Kind, Label, Timings

MAX_STAGES = 64

_API_VERSION = re.compile(r"_v\d{4,}$")
# By CUpti_ActivityMemcpyKind; 11 to 13 are unified memory's migrations.
_UPLOAD, _DOWNLOAD = ("Memcpy HtoD", Kind.UPLOAD), ("Memcpy DtoH", Kind.DOWNLOAD)
_COPY_KINDS = {1: _UPLOAD, 3: _UPLOAD, 11: _UPLOAD, 2: _DOWNLOAD, 4: _DOWNLOAD, 12: _DOWNLOAD}
_COPY_KINDS |= {9: ("Memcpy HtoH", Kind.COPY), 10: ("Memcpy PtoP", Kind.COPY)}


class NsightExport(Importer):
    def __init__(self, file: ProfileFile) -> None:
        super().__init__(file)
        with ExitStack() as opened, self._explained():
            scratch = Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="ort-bisect-")))
            self._tables = NsightTables(self._export(scratch / "export.sqlite"), shown_as=file.path)
            opened.callback(self._tables.close)
            self._tables.check()
            if self.origin_ns is None:
                self.origin_ns = self._tables.origin_ns()
            self.settings = self._tables.settings()
            self._stream_kinds = self._tables.stream_kinds()
            self._opened = opened.pop_all()

    @staticmethod
    def recognises(head: bytes) -> bool:
        return head.startswith(b"SQLite format 3\0")

    def close(self) -> None:
        self._opened.close()

    def timings(self, labels: Labels) -> Iterator[Timings]:
        with self._explained():
            stages, spans = self._find_stages()
            convert = partial(_timings, stages=stages, spans=spans, labels=labels)
            yield from convert(self._ranges(spans), _range_label)
            yield from convert(self._tables.api_calls(), _api_label)
            for table in (KERNELS, GRAPHS, COPIES, MEMSETS):
                yield from convert(self._tables.gpu_work(table), partial(self._gpu_label, table))

    def _export(self, scratch: Path) -> Path:
        """The file as SQLite can open it, written to `scratch` if it has to be made."""
        with open_content(self.file.path) as content:
            if not isinstance(content, GzipFile):
                return self.file.path
            with scratch.open("wb") as unzipped:
                shutil.copyfileobj(content, unzipped)
        return scratch

    def _find_stages(self) -> tuple[list[str], ItemSpans]:
        """A stage is an NVTX text that repeats, and that lies inside no other such range on its thread."""
        uses = Counter(row[4] for rows in self._tables.ranges() for row in rows)
        repeating = {text for text, count in uses.items() if count > 1} or uses.keys()
        busy_until: dict[int, int] = {}
        outermost: dict[str, NsightRows] = {}
        for rows in self._tables.ranges():
            for start, end, thread, _, text, payload in rows:
                if text in repeating and start >= busy_until.get(thread, start):
                    busy_until[thread] = end
                    outermost.setdefault(text, []).append((start, end, thread, payload))
        stages = sorted(outermost, key=lambda text: sum(start - end for start, end, *_ in outermost[text]))[:MAX_STAGES]
        parts = [self._stage_spans(number, outermost[stage]) for number, stage in enumerate(stages)]
        return stages, ItemSpans(np.sort(np.concatenate([np.empty(0, SPAN), *parts]), order="start"))

    def _stage_spans(self, number: int, ranges: NsightRows) -> Timings:
        spans = np.zeros(len(ranges), SPAN)
        spans["start"], spans["end"], spans["thread"], payloads = zip(*ranges, strict=True)
        numbered = len({payload for payload in payloads if payload is not None and payload >= 0}) == len(ranges)
        spans["stage"], spans["item"] = number, payloads if numbered else range(len(ranges))
        warmup = self.file.warmup_runs
        if warmup is None:
            # A capture often starts in the steady state, where a stage's range also holds its waits for the others.
            warmup = count_warmup(spans["end"] - spans["start"], slower_by=3)
        spans["warmup"][:warmup] = 1
        return spans

    def _ranges(self, spans: ItemSpans) -> Iterator[NsightRows]:
        """The NVTX ranges, each with whether it is a stage's own in place of its payload."""
        unseen = set(spans.spans[["start", "end", "thread"]].tolist())
        for rows in self._tables.ranges():
            marked = []
            for row in rows:
                marked.append((*row[:5], row[:3] in unseen))
                unseen.discard(row[:3])
            yield marked

    def _gpu_label(
        self, table: str, name: str, process: int, device: int, stream: int, size: int | None, copy_kind: int
    ) -> Label:
        category, (name, kind) = {
            KERNELS: ("Kernel", (name, Kind.KERNEL)),
            GRAPHS: ("Kernel", ("CUDA graph", Kind.KERNEL)),
            COPIES: ("Memcpy", _COPY_KINDS.get(copy_kind, ("Memcpy DtoD", Kind.COPY))),
            MEMSETS: ("Memset", ("Memset", Kind.MEMSET)),
        }[table]
        stream_kind = self._stream_kinds.get((process, stream))
        return Label(name, category, kind, device=device, stream=stream, stream_kind=stream_kind, bytes=size)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, ValueError, TypeError, OverflowError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise
            raise BadData(
                f"{self.file.path} is cut off, damaged or not an Nsight Systems export ({error}). "
                "Make it again with `nsys export --type sqlite`."
            ) from error


def _range_label(text: str, is_stage: bool) -> Label:
    return Label(text, "NVTX", Kind.STAGE if is_stage else Kind.RANGE)


def _api_label(name: str) -> Label:
    return Label(_API_VERSION.sub("", name), "Api", Kind.API)


def _timings(
    batches: Iterator[NsightRows], describe: Callable[..., Label], stages: list[str], spans: ItemSpans, labels: Labels
) -> Iterator[Timings]:
    stage_of_span = [stages[number] for number in spans.spans["stage"].tolist()]

    @lru_cache(maxsize=10_000)
    def label_number(stage: str | None, thread: int, details: tuple[object, ...]) -> int:
        label = describe(*details)._replace(stage=stage, thread=thread & ID_MASK or None)
        # SQLite lets any column hold any type.
        return labels[msgspec.convert(tuple(label), Label)]

    for rows in batches:
        start, end, threads, launched = np.array([row[:4] for row in rows], dtype=np.int64).T
        if start.min() < -MAX_TIME_NS or end.max() > MAX_TIME_NS:
            raise ValueError("a time is out of range")
        found = spans.on_own_thread(threads, launched)
        numbers = [
            label_number(None if span == NO_SPAN else stage_of_span[span], row[2], row[4:])
            for row, span in zip(rows, found.tolist(), strict=True)
        ]
        yield spans.timings(start, end - start, np.array(numbers), found)
