"""Plays a scenario in Python. program.c takes the same arguments, and conftest.py says what they mean."""

import os
import sys
import threading
from pathlib import Path

import numpy as np
import onnxruntime as ort

items, callers, reload_every, from_memory, leaked_bytes, asks_for_cuda = map(int, sys.argv[1:7])
disabled_optimisers, models = sys.argv[7], os.environ["MODELS"].split(os.pathsep)
leaked = []


def open_session(model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if disabled_optimisers:
        options.add_session_config_entry("optimization.disable_specified_optimizers", disabled_optimisers)
    providers = ["CUDAExecutionProvider"] if asks_for_cuda else ["CPUExecutionProvider"]
    return ort.InferenceSession(Path(model).read_bytes() if from_memory else model, options, providers)


def call_all(first):
    for item in range(first, items, callers):
        for place, model in enumerate(models):
            if reload_every and item and item % reload_every == 0:
                sessions[place] = open_session(model)
            sessions[place].run(None, {"x": np.float32([item + 1 + np.arange(64) / 7])})
        leaked.append(b"x" * leaked_bytes)


sessions = [open_session(model) for model in models]
if callers == 1:
    call_all(0)
else:
    for first in reversed(range(callers)):
        threading.Thread(target=call_all, args=[first]).start()
