"""Reads the memory in use after ever more calls of each model, since nobody knows how many are to come."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any

import onnxruntime as ort

from ..common import memory
from .reports import tell
from .wrapping import RUNS, model_key, wrap

SPACING = 1.25


def install() -> None:
    calls: Counter[object] = Counter()
    last_read: Counter[object] = Counter()

    def reading(run: Any) -> Any:
        def run_and_read(session: Any, *arguments: Any, **named: Any) -> Any:
            result = run(session, *arguments, **named)
            model = os.getpid(), model_key(session)
            calls[model] += 1
            if (done := calls[model]) >= SPACING * last_read[model]:
                last_read[model] = done
                tell(session._ort_bisect_number, reading=[os.getpid(), done, memory.in_use(), memory.allocated()])
            return result

        return run_and_read

    memory.grow_by_small_pages()
    wrap(ort.InferenceSession, (*RUNS, "run_async"), reading)
