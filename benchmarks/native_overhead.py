"""What the shim costs a timed C program: `python benchmarks/native_overhead.py`.

Runs examples/two_sessions.c on the real library and through the shim, in interleaved pairs, pinned to one core.
"""

import argparse
import os
import random
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx

from ort_bisect.candidates.candidate import Needs, Target
from ort_bisect.candidates.installer import open_installer
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_builds.cache import machine_lock
from ort_harness.plan import Plan
from ort_harness.program.watching import hook_variables

EXAMPLES = Path(__file__).parent.parent / "examples"
TINY = '<ir_version: 8, opset_import: ["" : 13]> g (float[4] x) => (float[4] y) { y = Neg(x) }'


def cpu_seconds(command: list[str], env: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as reports:
        told = hook_variables(Plan(""), Path(reports))
        process = subprocess.Popen(command, env=env | told, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="1.21.0")
    parser.add_argument("--pairs", type=int, default=21)
    arguments = parser.parse_args()
    with open_installer(Options(device="cpu"), Progress(), Notes()) as installer, tempfile.TemporaryDirectory() as name:
        (target,) = installer.sources.pythons.for_comparing([installer.sources.candidate(arguments.release)])
        runtime = installer.runtime(Target(target.candidate, target.python, Needs(offers_library=True)))
        folder = Path(name)
        (folder / "libonnxruntime.so.1").symlink_to(runtime.library)
        subprocess.run(
            ["cc", "-O2", EXAMPLES / "two_sessions.c", runtime.library, "-pthread", "-o", folder / "service"]
        )
        onnx.save(onnx.parser.parse_model(TINY), folder / "tiny.onnx")
        plain = {"ORT_DISABLE_TELEMETRY": "1", "LD_LIBRARY_PATH": name}
        shim = plain | dict(runtime.library_variables) | {"LD_LIBRARY_PATH": str(runtime.library_folders[0])}
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

        print("model, calls of each session: CPU time without the shim, and what it adds (median, quartiles)")
        with installer.waiting_for(machine_lock.timing):
            for model, calls in (
                (folder / "tiny.onnx", 1),
                (folder / "tiny.onnx", 100_000),
                (EXAMPLES / "lrn.onnx", 50),
            ):
                command = [str(folder / "service"), str(calls), str(model), str(model)]
                times = np.empty((arguments.pairs, 2))
                for pair in times:
                    for side in random.sample([0, 1], 2):
                        pair[side] = cpu_seconds(command, (plain, shim)[side])
                base, (low, added, high) = np.median(times[:, 0]), np.percentile(np.diff(times), [25, 50, 75])
                print(
                    f"{model.name}, {calls}: {base * 1e3:.1f} ms, {added * 1e3:+.2f} ms ({low * 1e3:+.2f} to "
                    f"{high * 1e3:+.2f}), {added / base:+.1%}"
                )


if __name__ == "__main__":
    main()
