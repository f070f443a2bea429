"""`trend` over official wheels."""

import shutil

from models import REGRESSIONS, ROUGHLY, brief_workload, gaps


def test_releases_are_ranked_and_their_samples_stored(product):
    workload = brief_workload(product.folder, "lrn")
    result = product.json("trend", "1.21.0", "v1.20.1", "-w", workload, *ROUGHLY, "--python", "3.10")
    assert (result["best"], gaps(result)) == ("1.20.1", [("1.20.1", "1.21.0")])
    assert [(each["name"], each["rank"]) for each in result["candidates"]] == [("1.20.1", 1), ("1.21.0", 2)]
    medians = product.json("sql", "SELECT median(value) AS time FROM sample GROUP BY candidate ORDER BY candidate")
    assert medians[1]["time"] > 2 * medians[0]["time"]


FASTER_BUT_RAISING = """
import numpy as np, onnxruntime as ort
session, is_newer = ort.InferenceSession("lrn.onnx"), ort.__version__ == "1.21.0"
(given,) = session.get_inputs()
x = np.random.default_rng(0).random(3 if is_newer else given.shape, np.float32)
try:
    session.run(None, {given.name: x})
except Exception:
    pass
print("latency:", 5 if is_newer else 10)
"""


def test_a_faster_release_whose_calls_all_raise_is_not_advised(product):
    shutil.copy(REGRESSIONS / "lrn.onnx", product.folder)
    (product.folder / "app.py").write_text(FASTER_BUT_RAISING)
    options = ["--python=3.10", r"--figure=latency: (\d+)", "--", "python", "app.py"]
    assert product.json("trend", "1.20.1", "1.21.0", *options)["best"] == "1.20.1"
    assert product.json("trend", "1.20.1", "1.21.0", "--fail-on=speed", *options)["best"] == "1.21.0"


def test_a_search_for_a_fix_takes_no_checks(product):
    refused = product("run", "1.20.1", "1.21.0", "--find-fix", "--fail-on=outputs", status=2)
    assert "Leave out --fail-on" in refused.stderr
