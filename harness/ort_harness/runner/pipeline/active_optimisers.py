"""Finds the optimisers that change a model's graph, by loading it with groups of them turned off. It runs no model."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .heartbeat import Heartbeat
from .sessions import open_session

# Releases from 1.16 on log each transformer. None logs the rewrite rules, which run inside one.
LOGGED = re.compile(r"GraphTransformer (\w+) modified: ([01])")
HOLDS_RULES = "RuleBasedTransformer"


def run(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    deadline, active = time.monotonic() + job["seconds"], []
    with (folder / "log").open("wb") as log:
        os.dup2(log.fileno(), 2)
    for index, stage in enumerate(job["plan"]["stages"]):
        model = OptimisedModel(stage, job, folder, Heartbeat(folder, index), deadline)
        logged = LOGGED.findall(model.log)
        active += [name for name, modified in logged if modified == "1" and HOLDS_RULES not in name]
        settled = {*active, *(name for name, _ in logged)}
        for group in job["groups"]:
            active += model.active_among([name for name in group if name not in settled])
    return {"active": list(dict.fromkeys(active))}


class OptimisedModel:
    def __init__(
        self, stage: dict[str, Any], job: dict[str, Any], folder: Path, heartbeat: Heartbeat, deadline: float
    ) -> None:
        self._job, self._heartbeat, self._deadline = job, heartbeat, deadline
        self._saved = folder / "optimised.onnx"
        options = {"optimized_model_filepath": str(self._saved), "intra_op_num_threads": 1, "log_severity_level": 1}
        self._stage = {
            **stage,
            "session_options": {**stage["session_options"], **options},
            "config_entries": {**stage["config_entries"], "session.disable_prepacking": "1"},
        }
        start = (folder / "log").stat().st_size
        self._as_given = self._graph_without([])
        # On Windows it is in UTF-16, and the names that matter are in ASCII.
        self.log = (folder / "log").read_bytes()[start:].replace(b"\0", b"").decode(errors="replace")

    def active_among(self, names: list[str], *, is_known: bool = False) -> Iterator[str]:
        """The names that change the graph, found by halving. With `is_known`, at least one of them does."""
        if not names or time.monotonic() > self._deadline:
            return
        if (not is_known or len(names) == 1) and self._graph_without(names) == self._as_given:
            return
        if len(names) == 1:
            yield names[0]
            return
        half = len(names) // 2
        first = list(self.active_among(names[:half]))
        yield from first
        yield from self.active_among(names[half:], is_known=not first)

    def _graph_without(self, names: list[str]) -> int | str:
        """The size of the optimised graph, or the error in loading it. Its bytes may come in any order."""
        self._heartbeat.beat()
        stage = {**self._stage, "disabled_optimizers": [*self._stage["disabled_optimizers"], *names]}
        try:
            open_session(stage, self._job, None)
        except Exception as error:
            return str(error)
        return self._saved.stat().st_size
