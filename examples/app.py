"""An ordinary program with a slow start and two models. It knows nothing of ort-bisect."""

import time
from pathlib import Path

import numpy as np
import onnxruntime as ort


def load(name):
    return ort.InferenceSession(str(Path(__file__).with_name(name)), providers=["CPUExecutionProvider"])


def infer(session):
    (first,) = session.get_inputs()
    return session.run(None, {first.name: random.random(first.shape, np.float32)})[0]


random = np.random.default_rng(0)
time.sleep(1)
features, scores = load("lrn.onnx"), load("layernorm.onnx")
for frame in range(20):
    infer(features)
    print(f"frame {frame}: {max(infer(scores).max() for _ in range(3)):.3f}")
