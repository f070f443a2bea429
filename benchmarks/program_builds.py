"""Finds a planted commit under a Python program, with real lean builds of Debian's source.

python benchmarks/program_builds.py FOLDER
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import debian_source
from baseline_build import children_cpu_seconds
from debian_source import git
from replayed_history import CULPRITS

MODELS = Path(__file__).parent.parent / "tests/data/regressions"
PROGRAM = f"""
import numpy as np, onnxruntime as ort
for name in ("convnet", "resize_nearest"):
    session = ort.InferenceSession(f"{MODELS}/{{name}}.onnx", providers=["CPUExecutionProvider"])
    (x,) = session.get_inputs()
    for _ in range(20):
        session.run(None, {{x.name: np.ones(x.shape, np.float32)}})
"""
COMMITS, CULPRIT = 12, 7
OTHER_KERNEL = "onnxruntime/core/providers/cpu/tensor/transpose.cc"


def plant(repo: Path) -> None:
    git(repo, "checkout", "--quiet", "--force", "-B", "program", "debian")
    culprit = CULPRITS["kernel"]
    for number in range(1, COMMITS + 1):
        path = repo / (culprit.file if number == CULPRIT else OTHER_KERNEL)
        text = path.read_text()
        path.write_text(culprit.apply(text) if number == CULPRIT else f"{text}typedef int change_{number};\n")
        git(repo, "commit", "--quiet", "--all", f"--message=Change {number}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    folder = parser.parse_args().folder
    repo = debian_source.repository(folder)
    if not git(repo, "branch", "--list", "program"):
        plant(repo)
    (folder / "app.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "ort_bisect", "run", "debian", "program", "--repo", repo, "--threads", "1"]
    command += ["--device", "cpu", "--python", "3.12", "--no-remedies", "--", "python", "app.py"]
    before = children_cpu_seconds()
    subprocess.run(command, cwd=folder, env=os.environ | {"ORT_BISECT_CACHE": str(folder / "cache")}, check=True)
    print(f"The planted commit is 'Change {CULPRIT}'. This took {children_cpu_seconds() - before:.0f} CPU s.")


if __name__ == "__main__":
    main()
