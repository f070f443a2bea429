"""The stand-ins of a search, made from a real model and a real program."""

import shutil
from pathlib import Path

import pytest

from models import REGRESSIONS
from ort_bisect import api
from ort_bisect.scout import operator, recording, scout

pytestmark = pytest.mark.wheels
PROGRAM = """
import numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads = 1
for name in ("clip_f16", "lrn"):
    session = ort.InferenceSession(name + ".onnx", options)
    (x,) = session.get_inputs()
    for _ in range(1 if name == "clip_f16" else 20):
        session.run(None, {x.name: np.ones(x.shape, np.float16 if name == "clip_f16" else np.float32)})
"""


class Listening(api.Progress):
    said = ""

    def say(self, text):
        self.said += f"{text}\n"


@pytest.mark.parametrize(
    ("workload", "stand_in"),
    [
        ({"workload": Path("cnn_lrn_prelu.onnx")}, "LRN alone"),
        ({"command": ["python", "app.py"]}, "a recording of lrn"),
    ],
)
def test_a_search_is_scouted_and_then_confirmed(tmp_path, monkeypatch, workload, stand_in):
    monkeypatch.chdir(tmp_path)
    for name in ("lrn", "clip_f16", "cnn_lrn_prelu"):
        shutil.copy(REGRESSIONS / f"{name}.onnx", tmp_path)
    (tmp_path / "app.py").write_text(PROGRAM)
    monkeypatch.setattr(scout, "FEWEST_RELEASES", 3)
    monkeypatch.setattr(scout, "PROCESSES_PER_RELEASE", 1000)
    monkeypatch.setattr(scout, "LEAST_SHARE", 0.2)
    monkeypatch.setattr(operator, "LEAST_PROCESS_NS", 0)
    monkeypatch.setattr(operator, "LEAST_SHARE", 0.2)
    monkeypatch.setattr(recording, "LEAST_SAVED_NS", 0)
    settings = {"device": "cpu", "python": "3.10", "threads": 1, "min_effect": 30}
    options, progress = api.Options(**workload, **settings, releases_only=True, no_remedies=True), Listening()
    outcome = api.run("1.20.0", "1.21.0", options=options, progress=progress)
    assert f"A search on {stand_in} points at 1.21.0" in progress.said
    assert [(step.last_good, step.first_bad) for step in outcome.steps] == [("1.20.1", "1.21.0")]
