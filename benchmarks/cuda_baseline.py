"""What a full build for one GPU architecture adds to the CPU baseline, from a random sample of its CUDA provider.

python benchmarks/cuda_baseline.py FOLDER [--share 0.1]
"""

import argparse
import json
import math
import random
import statistics
from pathlib import Path

import debian_source
from baseline_build import Baseline
from debian_source import git
from ort_builds.cache.entries import Cache
from ort_builds.installing.pythons import chosen_python
from ort_builds.nvidia.cuda_home import cuda_home, cuda_packages
from ort_builds.nvidia.cuda_versions import CUDAS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--share", type=float, default=0.1, help="of the files to compile; 1 is all")
    options = parser.parse_args()
    repo, cache = debian_source.repository(options.folder), Cache(options.folder / "cache-gpu")
    home = cuda_home(cuda_packages(next(each for each in CUDAS if each.version == "12.6"), profiling=False), cache)
    flags = ("--use_cuda", "--cuda_home", home, "--cudnn_home", home, "--cuda_version", "12.6", "--nvcc_threads", "1")
    defines = ("CMAKE_CUDA_ARCHITECTURES=90", "CMAKE_EXPORT_COMPILE_COMMANDS=ON", *debian_source.CUDA_DEFINES)
    baseline = Baseline(repo, options.folder / "baseline-cuda", chosen_python("3.12", cache).path, flags, defines)
    baseline.build(git(repo, "rev-parse", "debian"), steps=["--update"])

    commands = json.loads((baseline.objects / "compile_commands.json").read_bytes())
    objects = sorted(each["command"].split(" -o ")[1].split()[0] for each in commands)
    total = variance = 0.0
    for suffix in (".cc.o", ".cu.o"):
        kind = [name for name in objects if "onnxruntime_providers_cuda" in name and name.endswith(suffix)]
        random.Random(0).shuffle(kind)
        seconds = baseline.compile(kind[: math.ceil(options.share * len(kind))])
        total += statistics.mean(seconds) * len(kind)
        variance += statistics.variance(seconds) * len(kind) * (len(kind) / len(seconds) - 1)
        print(f"{len(seconds)} of {len(kind)} {suffix[:-2]} files: {sum(seconds):.0f} s, at most {max(seconds):.0f} s")
    print(f"The CUDA provider: {total:.0f} CPU s, with a standard error of {math.sqrt(variance):.0f} s")


if __name__ == "__main__":
    main()
