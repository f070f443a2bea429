"""What the hook adds to a timed Python program: once, to each session, and to each call.

python benchmarks/hook_overhead.py RELEASE
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import parser

from ort_bisect.candidates.installer import open_installer
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_harness.plan import Plan
from ort_harness.program import watching as program

MODELS = Path(__file__).parent.parent / "tests" / "data" / "regressions"
STARTS = 15

START = """
import os, sys, time
import onnxruntime
imported = time.process_time()
sys.path.append(sys.argv[1])
__import__("ort_bisect_hook")._install()
print(imported, time.process_time() - imported)
"""
# Both ways run in one process and on one core, in short turns: processes differ by more than the hook costs.
TAKE_TURNS = """
import inspect, os, sys, time, numpy as np, onnxruntime as ort
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
class Bare(ort.InferenceSession):
    _create_inference_session = inspect.unwrap(ort.InferenceSession._create_inference_session)
def compare(what, bare, hooked, repeats, turns):
    def turn(work):
        start = time.thread_time_ns()
        for _ in range(repeats):
            work()
        return (time.thread_time_ns() - start) / repeats
    times = np.array([[turn(bare), turn(hooked), turn(hooked), turn(bare)] for _ in range(turns)])
    alone, added = np.median(times[:, [0, 3]]), np.median(times @ [-0.5, 0.5, 0.5, -0.5])
    print(f"{what}: {alone / 1e3:.1f} us, and the hook adds {added / 1e3:.2f} us ({added / alone:.2%})")
options = ort.SessionOptions()
options.intra_op_num_threads = 1
for path in sys.argv[1:]:
    name, arguments = os.path.basename(path), (path, options, ["CPUExecutionProvider"])
    session, hooked = ort.InferenceSession(*arguments), ort.InferenceSession.run
    bare = inspect.unwrap(hooked)
    feeds = {each.name: np.random.rand(*each.shape).astype("f") for each in session.get_inputs()}
    compare(f"a call of {name}", lambda: bare(session, None, feeds), lambda: hooked(session, None, feeds), 2, 600)
compare(f"making a session of {name}", lambda: Bare(*arguments), lambda: ort.InferenceSession(*arguments), 1, 30)
"""


def main(release: str) -> None:
    with open_installer(Options(device="cpu"), Progress(), Notes()) as installer, tempfile.TemporaryDirectory() as name:
        (target,) = installer.sources.pythons.for_comparing([installer.sources.candidate(release)])
        runtime, folder = installer.runtime(target), Path(name)
        program.hook_environment(runtime.root)
        env = os.environ | program.hook_variables(Plan(""), folder)
        env |= {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
        unhooked = env | {"ORT_BISECT_HOOK": ""}
        command = [runtime.python, "-c", START, program.HOOK_SITE]
        times = [list(map(float, subprocess.check_output(command, env=unhooked).split())) for _ in range(STARTS)]
        start, added = np.median(times, axis=0)
        print(f"starting Python and importing ORT: {start * 1e3:.0f} ms, and the hook adds ", end="")
        print(f"{added * 1e3:.2f} ms ({added / start:.2%})", flush=True)
        models = [_elementwise(folder, size) for size in (4, 100_000)]
        models += [MODELS / "convnet.onnx", MODELS / "cnn_lrn_prelu.onnx"]
        subprocess.run([runtime.python, "-c", TAKE_TURNS, *models], env=env, check=True)


def _elementwise(folder: Path, size: int) -> Path:
    graph = f'<ir_version: 8, opset_import: ["" : 13]> g (float[{size}] x) => (float[{size}] y) {{ y = Erf(x) }}'
    onnx.save(parser.parse_model(graph), path := folder / f"erf{size}.onnx")
    return path


if __name__ == "__main__":
    main(sys.argv[1])
