"""Keeps the outputs of each session's first calls, and then of those with inputs that it has not had."""

from __future__ import annotations

import inspect
import multiprocessing
import os
import threading
from contextlib import suppress
from time import monotonic_ns
from typing import Any

import onnxruntime as ort

from ..common.call_order import digest_of, rank_of
from ..common.nudging import rounding_errors
from .reports import tell
from .sample import FIRST_CALLS, model_content, sample_of
from .tensors import Tensors, watch_calls
from .wrapping import CREATE, wrap

MOST_CALLS = 500


class _UnseenSession(ort.InferenceSession):  # type: ignore[misc]
    _create_inference_session = inspect.unwrap(getattr(ort.InferenceSession, CREATE))
    run = inspect.unwrap(ort.InferenceSession.run)


def install() -> None:
    ort.set_seed(0)
    ort.InferenceSession._ort_bisect_unoptimised = None
    wrap(ort.InferenceSession, (CREATE,), _with_unoptimised)
    watch_calls(lambda session: sample_of(session).has_room(MOST_CALLS), _keep)


def _keep(session: Any, inputs: Tensors, is_bound: bool) -> Any:
    sample, digest = sample_of(session), digest_of(inputs)
    is_new = digest not in sample.digests
    if sample.calls >= FIRST_CALLS and not is_new:
        return None
    sample.calls += 1
    sample.digests.add(digest)
    is_main = threading.current_thread() is threading.main_thread() and not multiprocessing.parent_process()
    facts = {"at": monotonic_ns(), "digest": digest, "rank": list(rank_of(inputs)), "caller": is_main and os.getpid()}

    def on_outputs(fetch: Any) -> None:
        outputs, errors = fetch(), {}
        if is_new and session._ort_bisect_unoptimised:
            with suppress(Exception):
                errors = dict(rounding_errors(outputs, session._ort_bisect_unoptimised, inputs))
        tell(session._ort_bisect_number, kept={**facts, "files": sample.save(outputs), "errors": sample.save(errors)})

    return on_outputs


def _with_unoptimised(create: Any) -> Any:
    """For a model that quantises. One that runs only when it is optimised gets the usual tolerance."""

    def create_session(session: Any, *arguments: Any, **named: Any) -> None:
        create(session, *arguments, **named)
        if b"QuantizeLinear" in model_content(session):
            options = ort.SessionOptions()
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.intra_op_num_threads, options.log_severity_level = 1, 4
            with suppress(Exception):
                model = session._model_path or session._model_bytes
                session._ort_bisect_unoptimised = _UnseenSession(model, options, ["CPUExecutionProvider"])

    return create_session
