"""Reads the memory in use at widening intervals, since the number of calls to come is unknown."""

from __future__ import annotations

from collections import Counter
from typing import Any

import onnxruntime as ort

from ..common import memory
from ..common.system import real
from .models import identity
from .reports import harmless, quota, tell
from .wrapping import RUNS, wrap


def install() -> None:
    calls: Counter[object] = Counter()
    last_read: Counter[object] = Counter()
    spacing = quota("reading_spacing")

    def reading(run: Any) -> Any:
        def run_and_read(session: Any, *arguments: Any, **named: Any) -> Any:
            result = run(session, *arguments, **named)
            with harmless:
                model = real.getpid(), identity(session)
                calls[model] += 1
                if calls[model] >= spacing * last_read[model]:
                    last_read[model] = calls[model]
                    figures = [real.getpid(), real.now(), memory.in_use(), memory.allocated()]
                    tell(session._ort_bisect_number, reading=figures)
            return result

        return run_and_read

    memory.grow_by_small_pages()
    wrap(ort.InferenceSession, (*RUNS, "run_async"), reading)
