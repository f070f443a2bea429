"""Reads an Nsight Systems export of any schema. Tables with no rows, and newer columns, may be absent."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ort_profiles.errors import BadData

RANGES = "NVTX_EVENTS"
API_CALLS = "CUPTI_ACTIVITY_KIND_RUNTIME"
KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
GRAPHS = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
COPIES = "CUPTI_ACTIVITY_KIND_MEMCPY"
MEMSETS = "CUPTI_ACTIVITY_KIND_MEMSET"

# A global id packs the machine, the process and the thread; the last two take 24 bits each.
ID_BITS = 24
ID_MASK = (1 << ID_BITS) - 1

_ROWS_PER_BATCH = 20_000
_RANGE_EVENT_TYPES = "59, 60, 70, 71"
_STREAM_KINDS = {1: "blocking", 2: "non-blocking", 3: "default"}
_SHAREABLE_SYSTEM_FACTS = {"NvDriverVersion": "driver", "CpuCores": "cpus"}

NsightRows = list[tuple[Any, ...]]


class NsightTables:
    """Each slice query gives: start, end, launching thread, launch time, name, and then what is particular to it."""

    def __init__(self, path: Path, shown_as: Path) -> None:
        # `immutable` keeps SQLite from making a journal or lock beside the user's file.
        self._db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)
        self._db.text_factory = lambda text: text.decode(errors="replace")
        self._path = shown_as

    def check(self) -> None:
        self._tables = {name for (name,) in self._db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if "StringIds" not in self._tables:
            raise BadData(f"{self._path} is a SQLite file, but not an Nsight Systems export.")
        if not self._tables & {RANGES, API_CALLS, KERNELS, GRAPHS, COPIES, MEMSETS}:
            raise BadData(f"{self._path} holds no CUDA or NVTX events. Record with `nsys profile -t cuda,nvtx`.")

    def close(self) -> None:
        self._db.close()

    def origin_ns(self) -> int | None:
        return next((int(start) for (start,) in self._optional("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")), None)

    def settings(self) -> dict[str, str]:
        """The few facts of the host that may be shared. The same tables hold its name and whole environments."""
        facts: dict[str, object] = dict(self._optional("TARGET_INFO_SYSTEM_ENV", "name", "value"))
        settings = {key: str(facts[name]) for name, key in _SHAREABLE_SYSTEM_FACTS.items() if name in facts}
        if gpus := {str(name) for (name,) in self._optional("TARGET_INFO_GPU", "name")}:
            settings["gpu"] = ", ".join(sorted(gpus))
        return settings

    def stream_kinds(self) -> dict[tuple[int, int], str]:
        """Each stream's kind, by process and stream."""
        flags = self._optional("TARGET_INFO_CUDA_STREAM", "processId", "streamId", "flag")
        kinds = {(process, stream): _STREAM_KINDS[flag] for process, stream, flag in flags if flag in _STREAM_KINDS}
        for table in ("TARGET_INFO_CUDA_CONTEXT_INFO", "TARGET_INFO_CUDA_NULL_STREAM"):
            for column in ("nullStreamId", "streamId"):
                kinds |= dict.fromkeys(self._optional(table, "processId", column), "default")
        return kinds

    def ranges(self) -> Iterator[NsightRows]:
        """NVTX ranges with their integer payload, in order of start and outer ranges first."""
        payloads = [self._column(RANGES, f"{kind}Value") for kind in ("int64", "uint64", "int32", "uint32")]
        return self._batches(
            RANGES,
            f"""SELECT start, end, coalesce(globalTid, 0), start,
                       coalesce({self._column(RANGES, "text")}, {_text(self._column(RANGES, "textId"))}, ''),
                       coalesce({", ".join(payloads)})
                FROM {RANGES} AS event WHERE eventType IN ({_RANGE_EVENT_TYPES}) AND end >= start
                ORDER BY start, end DESC""",
        )

    def api_calls(self) -> Iterator[NsightRows]:
        return self._batches(
            API_CALLS,
            f"""SELECT start, end, coalesce(globalTid, 0), start, coalesce({_text("nameId")}, '')
                FROM {API_CALLS} WHERE end >= start""",
        )

    def gpu_work(self, table: str) -> Iterator[NsightRows]:
        """GPU slices, with process, device, stream, bytes and copy kind."""
        self._index_launches()
        names = (_text(self._column(table, column)) for column in ("shortName", "demangledName"))
        process = f"(coalesce({self._column(table, 'globalPid')}, 0) >> {ID_BITS} & {ID_MASK})"
        return self._batches(
            table,
            f"""SELECT start, end, coalesce(launch.thread, 0), coalesce(launch.at, start),
                       coalesce({", ".join(names)}, ''), {process}, deviceId, streamId,
                       {self._column(table, "bytes")}, {self._column(table, "copyKind")}
                FROM {table} AS event
                LEFT JOIN temp.launch ON launch.process = {process} AND launch.id = event.correlationId
                WHERE end >= start""",
        )

    def _index_launches(self) -> None:
        if self._db.execute("SELECT 1 FROM sqlite_temp_master WHERE name = 'launch'").fetchone():
            return
        self._db.execute("CREATE TEMP TABLE launch (process INT, id INT, thread, at, PRIMARY KEY (process, id))")
        if API_CALLS in self._tables:
            self._db.execute(
                f"""INSERT OR IGNORE INTO launch
                    SELECT globalTid >> {ID_BITS} & {ID_MASK}, correlationId, globalTid, start FROM {API_CALLS}"""
            )

    def _batches(self, table: str, query: str) -> Iterator[NsightRows]:
        if table in self._tables:
            cursor = self._db.execute(query)
            while rows := cursor.fetchmany(_ROWS_PER_BATCH):
                yield rows

    def _optional(self, table: str, *columns: str) -> NsightRows:
        if table not in self._tables or not self._columns(table).issuperset(columns):
            return []
        return self._db.execute(f"SELECT {', '.join(columns)} FROM {table}").fetchall()

    def _column(self, table: str, name: str) -> str:
        return f"event.{name}" if name in self._columns(table) else "NULL"

    def _columns(self, table: str) -> set[str]:
        return {name for (name,) in self._db.execute("SELECT name FROM pragma_table_info(?)", [table])}


def _text(string_id: str) -> str:
    return f"(SELECT value FROM StringIds WHERE StringIds.id = {string_id})"
