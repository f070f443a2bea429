"""Recorded profiles, ways to make others, and the command line run in this process."""

import io
import json
import shutil
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ort_bisect.cli import main
from ort_profiles.records import RunSetup

DATA = Path(__file__).parent / "data"
NSIGHT_GOOD, NSIGHT_BAD = DATA / "nsight/1.13.1.sqlite", DATA / "nsight/1.14.0.sqlite"
CPU_PROFILE = DATA / "ort-profiles/cpu-1.23.2.json"
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

SETUP = RunSetup(
    command="run",
    good="1.13.1",
    bad="1.14.0",
    metric="time",
    unit="ns",
    device="cpu",
    arguments=["run", "1.13.1", "1.14.0"],
    machine={"id": "aaaaaa", "os": "Linux 6.1", "cpu": "AMD EPYC"},
    settings={"python": "3.10"},
    workloads=[],
)

Event = dict[str, Any]


@dataclass(frozen=True)
class Answer:
    status: int
    out: str
    err: str


@dataclass(frozen=True)
class Cli:
    db: Path

    def __call__(self, *arguments: object, status: int = 0) -> Answer:
        out, err = io.StringIO(), io.StringIO()
        argv = ["ort-bisect", *map(str, arguments), "--db", str(self.db)]
        with patch("sys.argv", argv), redirect_stdout(out), redirect_stderr(err):
            try:
                main()
            except SystemExit as stopped:
                answer = Answer(int(stopped.code or 0), out.getvalue(), err.getvalue())
        assert answer.status == status, answer.err
        return answer

    def json(self, *arguments: object) -> Any:
        return json.loads(self(*arguments, "--json").out)

    def value(self, query: str, *arguments: object) -> Any:
        (row,) = self.json("sql", query, *arguments)
        (value,) = row.values()
        return value

    def dump(self) -> list[str]:
        with closing(sqlite3.connect(self.db)) as connection:
            return list(connection.iterdump())


def event(category: str, name: str, ts: int, dur: int, thread: int = 1, **arguments: Any) -> Event:
    return {"cat": category, "pid": 1, "tid": thread, "dur": dur, "ts": ts, "ph": "X", "name": name, "args": arguments}


def node(name: str, op_type: str, dur: int, provider: str = CPU) -> Event:
    return event("Node", f"{name}_kernel_time", 0, dur, op_name=op_type, provider=provider)


def session(runs: Iterable[Sequence[Event]], start: int = 0, gap: int = 10) -> list[Event]:
    """The nodes of each run one after another, and then its `model_run`, as ORT orders them."""
    events, now = [], start
    for nodes in runs:
        began = now
        for each in nodes:
            events.append(each | {"ts": now + 1})
            now += each["dur"] + 1
        events.append(event("Session", "model_run", began, now + 1 - began))
        now += gap
    return events


def write(path: Path, events: Sequence[Event]) -> Path:
    path.write_text("[\n" + ",\n".join(map(json.dumps, events)) + "\n]\n")
    return path


def edited(export: Path, path: Path, script: str) -> Path:
    """A copy of an Nsight export, changed by SQL."""
    shutil.copyfile(export, path)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path
