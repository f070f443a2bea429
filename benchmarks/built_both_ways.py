"""Proves with real builds that the move from GCC 12 to 14 changed Mod's speed in 1.21.0, and no commit did.

python benchmarks/built_both_ways.py FOLDER

The wheels are the official ones. Debian's source of 1.21, with a few edits to another kernel, stands in for the
commits between them.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import debian_source
from debian_source import git

MODEL = Path(__file__).parent.parent / "tests/data/regressions/mod_f32.onnx"
OTHER_KERNEL = "onnxruntime/core/providers/cpu/tensor/tile.cc"


def add_releases(repo: Path) -> None:
    git(repo, "tag", "v1.20.1")
    for number in range(3):
        with (repo / OTHER_KERNEL).open("a") as file:
            file.write(f"[[maybe_unused]] static const int kAdded{number} = {number};\n")
        git(repo, "commit", "--quiet", "--all", f"--message=Edit Tile, part {number}")
    git(repo, "tag", "v1.21.0")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    folder = parser.parse_args().folder
    repo = debian_source.repository(folder)
    if not git(repo, "tag", "--list", "v1.21.0"):
        add_releases(repo)
    command = [sys.executable, "-m", "ort_bisect", "run", "1.20.1", "1.21.0", "--repo", repo, "-w", MODEL]
    command += ["--range", "z=1:10", "--threads", "1", "--device", "cpu", "--python", "3.12"]
    variables = os.environ | {"ORT_BISECT_CACHE": str(folder / "cache")}
    for options in (["--no-remedies"], ["--range", "x=-100:100", "--find-fix"]):
        subprocess.run([*command, *options], cwd=folder, env=variables, check=True)


if __name__ == "__main__":
    main()
