"""Tiny models and workloads, written by the tests that need them."""

import json
from pathlib import Path

import onnx
from onnx import numpy_helper, parser

from ort_common.system import IS_LINUX

REGRESSIONS = Path(__file__).parent / "data" / "regressions"
EXAMPLES = Path(__file__).parent.parent / "examples"
# Tests need only tell large slowdowns from none, on a machine that is busy with other tests.
ROUGHLY = ("--device", "cpu", "--min-effect", "60")
# A program must load ONNX Runtime. This is the quickest way, for releases whose wheel holds the library.
LOADING_ORT = "import ctypes, os; ctypes.CDLL(os.environ['ORT_DYLIB_PATH'])" if IS_LINUX else "import onnxruntime"
LOADS_ORT = f'python {"-S " if IS_LINUX else ""}-c "{LOADING_ORT}"'
# Where timing is not what is tested, the wheel's number stands in for it, which is quicker.
PRINTS_SPEED = [
    *("--device", "cpu", "--figure", r"(\d+)", "--", "sh", "-c"),
    f"{LOADS_ORT}; "
    '[ -d "$VIRTUAL_ENV"/lib/python3.10/site-packages/onnxruntime-1.21.0.dist-info ] && echo 150 || echo 100',
]


def write_model(path, graph, **weights):
    """`graph` is in ONNX's text syntax."""
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> g {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, path)
    return path


def brief_workload(folder, model):
    path = folder / f"{model}.toml"
    path.write_text(f"seconds = 0.05\n[[stage]]\nmodel = {json.dumps(str(REGRESSIONS / model) + '.onnx')}\nthreads = 1")
    return path


def gaps(result):
    return [(step["last_good"], step["first_bad"]) for step in result["steps"]]
