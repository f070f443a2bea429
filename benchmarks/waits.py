"""How long commands take with a warm cache and no remedies, beside another ort-bisect, in one run.

python benchmarks/waits.py --before /other/checkout/.venv/bin/ort-bisect
python benchmarks/waits.py small busy       only the rows whose names hold one of these words
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ort_builds.cache.entries import Cache
from ort_common.children import child
from real_programs import FASTEMBED, PIPER, RAPIDOCR
from real_releases import CASES

MODELS = CASES.parent
BUSY_PROCESSES = 6
MOST_SECONDS = 200
LIBRARIES = "--python 3.12 --package rapidocr-onnxruntime --package fastembed --package piper-tts"
SLOW_PACKAGES = "--package scikit-learn --package pandas --package transformers"
SLOW_START = """
import numpy as np, onnxruntime as ort, pandas, sklearn.ensemble
from transformers import AutoTokenizer
for name in ("lrn.onnx", "convnet.onnx"):
    session = ort.InferenceSession(name)
    (x,) = session.get_inputs()
    for _ in range(20):
        session.run(None, {x.name: np.ones(x.shape, np.float32)})
"""


class Row(NamedTuple):
    name: str
    arguments: str
    is_busy: bool = False


ROWS = [
    Row("large step, `lrn`", "run 1.17.0 1.32.0 -w lrn.onnx --threads 1"),
    Row("large step, `log`", "run 1.12.0 1.23.2 -w log.onnx --range x=0.1:10 --threads 1"),
    Row("small step, `conv_silu`", "run 1.12.0 1.23.2 -w conv_silu.onnx --threads 1"),
    Row("small step, `layernorm` beside a MatMul", "run 1.20.0 1.29.0 -w diluted.onnx --threads 1"),
    Row("small step, `cnn_lrn`", "run 1.17.0 1.23.2 -w cnn_lrn.onnx --threads 1"),
    Row("stand-in, AlexNet", "run 1.17.0 1.32.0 -w alexnet.onnx --threads 1"),
    Row("stand-in, a slow start", f"run 1.17.0 1.32.0 {SLOW_PACKAGES} --threads 1 -- python slow_start.py"),
    Row("program, rapidocr", "compare 1.13.1 1.14.0 --package rapidocr-onnxruntime --threads 1 -- python ocr.py"),
    Row("program, three libraries", f"compare 1.27.0 1.32.0 {LIBRARIES} -- python three.py"),
    Row("trend, `lrn`", "trend 1.17.0 1.32.0 -w lrn.onnx --threads 1"),
    Row("idle, `clip_f16`", "run 1.12.0 1.14.1 -w clip_f16.onnx"),
    Row("busy, `clip_f16`", "run 1.12.0 1.14.1 -w clip_f16.onnx", is_busy=True),
    Row("idle, `cnn_lrn_prelu`", "run 1.19.2 1.22.0 -w cnn_lrn_prelu.onnx"),
    Row("busy, `cnn_lrn_prelu`", "run 1.19.2 1.22.0 -w cnn_lrn_prelu.onnx", is_busy=True),
]


def write_workloads(folder: Path) -> None:
    for model in MODELS.glob("*.onnx"):
        (folder / model.name).symlink_to(model)
    (folder / "alexnet.onnx").symlink_to(Path(onnx.__file__).parent / "backend/test/data/light/light_bvlc_alexnet.onnx")
    (folder / "slow_start.py").write_text(SLOW_START)
    (folder / "ocr.py").write_text(RAPIDOCR)
    (folder / "three.py").write_text(RAPIDOCR + FASTEMBED + PIPER)
    diluted, size = onnx.load(MODELS / "layernorm.onnx"), [768, 768]
    diluted.graph.input.append(helper.make_tensor_value_info("ballast", TensorProto.FLOAT, size))
    diluted.graph.output.append(helper.make_tensor_value_info("product", TensorProto.FLOAT, size))
    diluted.graph.initializer.append(numpy_helper.from_array(np.eye(size[0], dtype=np.float32), "identity"))
    diluted.graph.node.append(helper.make_node("MatMul", ["ballast", "identity"], ["product"]))
    onnx.save(diluted, folder / "diluted.onnx")


@contextmanager
def busy_machine(processes: int = BUSY_PROCESSES) -> Iterator[None]:
    with ExitStack() as running:
        for _ in range(processes):
            running.enter_context(child(["sh", "-c", "while :; do :; done"]))
        yield


def cells(executable: list[str], cache: Path, row: Row, folder: Path) -> list[str]:
    name, *rest = row.arguments.split()
    options = ["--json", "--device=cpu", "--releases-only", "--no-remedies", f"--max-time={MOST_SECONDS}"]
    env = os.environ | {"ORT_BISECT_CACHE": str(cache), "ORT_BISECT_DB": str(folder / f"{cache.name}.db")}
    with busy_machine(BUSY_PROCESSES if row.is_busy else 0):
        started, cpu_before = time.monotonic(), sum(os.times()[2:4])
        done = subprocess.run([*executable, name, *options, *rest], cwd=folder, env=env, capture_output=True, text=True)
        seconds, cpu = time.monotonic() - started, sum(os.times()[2:4]) - cpu_before
    if not done.stdout:
        return [done.stderr.strip().splitlines()[-1], "", "", ""]
    result = json.loads(done.stdout)
    steps = [f"{step['first_bad']}, {step['ratio']:.2f}x" for step in result["steps"] if step["ratio"]]
    speed = next((each for each in result.get("check_results", []) if each["name"] == "speed"), None)
    answer = "; ".join(steps) or (f"speed {speed['status']}" if speed else result["verdict"])
    return [answer, str(result["processes"]), f"{seconds:.1f} s", f"{cpu:.0f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--before", type=Path, help="another ort-bisect")
    parser.add_argument("--before-cache", type=Path, help="its cache; by default one beside ours")
    parser.add_argument("--times", type=int, default=2, help="the first time may have to fill the cache")
    arguments, cache = parser.parse_args(), Cache.default().root
    tools = {"**now**": ([sys.executable, "-m", "ort_bisect"], cache)}
    if arguments.before:
        other_cache = arguments.before_cache or cache.with_name(f"{cache.name}-before")
        tools["before"] = [str(arguments.before.absolute())], other_cache.absolute()
    print("| Case | | Answer | Processes | Wall time | CPU time |\n|---|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        write_workloads(Path(folder))
        for row in (row for row in ROWS if any(word in row.name for word in arguments.words)):
            for _ in range(arguments.times):
                for tool, (executable, own_cache) in tools.items():
                    measured = cells(executable, own_cache, row, Path(folder))
                    print(f"| {' | '.join([row.name, tool, *measured])} |", flush=True)


if __name__ == "__main__":
    main()
