"""How well `--metric leak` measures a planted leak, and whether it sees one where there is none.

python benchmarks/leak_sizes.py RELEASE [PROCESSES]
"""

import json
import sys
import tempfile
from pathlib import Path

from ort_bisect.candidates.installer import open_installer
from ort_bisect.measure.metrics.leak import GROWTH
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits
from ort_harness.workload.loading import Overrides, load_plan

MODELS = Path(__file__).parent.parent / "tests" / "data" / "regressions"
CNN, SMALL = (f"[[stage]]\nmodel = {json.dumps(str(MODELS / name))}\n" for name in ("cnn_lrn_prelu.onnx", "log.onnx"))
KEEP = """
import itertools
kept, count = [], itertools.count()
def keep(_):
    if next(count) < {items}:
        kept.append(bytearray({size}))
"""
KEEPING = CNN + '[[stage]]\nfunction = "keep.py:keep"'
FOR_EVER = 10**9
# A workload, and how many bytes its function keeps of how many items.
CASES = {
    "no leak": (CNN, 0, 0),
    "no leak, no arena": (CNN + "session_options.enable_cpu_mem_arena = false\nio_binding = false", 0, 0),
    "no leak, 4 callers": (SMALL + "callers = 4", 0, 0),
    "no leak, a session for each item": (CNN + "reload_every = 1", 0, 0),
    "no leak, a cache of 50 items of 50 kB": (KEEPING, 50_000, 50),
    **{f"{size:,} bytes an item": (KEEPING, size, FOR_EVER) for size in (500, 50_000, 5_000_000)},
}


def main(release: str, processes: str = "5") -> None:
    with open_installer(Options(device="cpu"), Progress(), Notes()) as installer:
        (target,) = installer.sources.pythons.for_comparing([installer.sources.candidate(release)])
        runtime = installer.runtime(target)
        for name, (text, size, items) in CASES.items():
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                (folder / "keep.py").write_text(KEEP.format(size=size, items=items))
                (folder / "w.toml").write_text(text)
                plan = load_plan(folder / "w.toml", Overrides(), builtin_folder=folder, scratch=folder)
                leaks = [
                    measure(plan, runtime, GROWTH.effort, Limits(60)).figures["leak"] for _ in range(int(processes))
                ]
            print(f"{name}: {min(leaks):,.0f} to {max(leaks):,.0f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
