"""Runs `compare` on programs made from parts, on real wheels, each with and without a change.

The rule: a changed program never exits 0, and an unchanged one never exits 1. This exits 1 if any breaks it.

python benchmarks/generated_programs.py --jobs 2 --results results.jsonl
python benchmarks/generated_programs.py --seed 17 --write FOLDER
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass
from pathlib import Path

from program_parts import CHANGED, GOOD, UNCHANGED, make_program

OPTIONS = ("--releases-only", "--no-remedies", "--device=cpu", "--threads=1", "--max-time=90")
TIMED_EVERY = 10
"""One program in so many gets the default checks, with a threshold that noise does not reach."""
STATUSES = (0, 1, 2, 3)


@dataclass(frozen=True)
class Result:
    seed: int
    is_changed: bool
    status: int
    seconds: float
    printed: str

    @property
    def breaks_rule(self) -> bool:
        return self.status == (0 if self.is_changed else 1)

    @property
    def has_verdict(self) -> bool:
        return self.status in (0, 1)


def arguments_of(seed: int, is_changed: bool) -> list[str]:
    checks = "--min-effect=900" if seed % TIMED_EVERY == 0 else "--fail-on=outputs"
    return ["compare", GOOD, CHANGED if is_changed else UNCHANGED, *OPTIONS, checks, "--", "python", "app.py"]


def compare(executable: Sequence[str], seed: int, is_changed: bool) -> Result:
    """Each command has a store and a lock of its own, so that none waits for another."""
    program, began = make_program(seed), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        program.write(Path(folder))
        finished = subprocess.run(
            [*executable, *arguments_of(seed, is_changed)],
            cwd=folder,
            env={**os.environ, "ORT_BISECT_LOCK": f"{folder}/lock", "ORT_BISECT_DB": f"{folder}/runs.db"},
            input=program.stdin,
            capture_output=True,
            text=True,
        )
    seconds = round(time.monotonic() - began, 1)
    return Result(seed, is_changed, finished.returncode, seconds, finished.stderr + finished.stdout)


def read_results(file: Path, seeds: range) -> list[Result]:
    lines = file.read_text().splitlines() if file.exists() else []
    return [result for line in lines if (result := Result(**json.loads(line))).seed in seeds]


def run_missing(executable: Sequence[str], seeds: range, jobs: int, file: Path) -> None:
    done = {(result.seed, result.is_changed) for result in read_results(file, seeds)}
    cases = [(seed, is_changed) for seed in seeds for is_changed in (True, False) if (seed, is_changed) not in done]
    pool = ThreadPoolExecutor(jobs)
    try:
        for future in as_completed([pool.submit(compare, executable, *case) for case in cases]):
            result = future.result()
            with file.open("a") as results:
                print(json.dumps(asdict(result)), file=results)
            print(heading(result), file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)


def heading(result: Result) -> str:
    side = "changed" if result.is_changed else "unchanged"
    parts = ", ".join(make_program(result.seed).parts)
    return f"Seed {result.seed}, {side}, exits {result.status} after {result.seconds} s: {parts}"


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---" for _ in header], *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def print_tally(results: Sequence[Result]) -> None:
    sides = {"changed": [each for each in results if each.is_changed]}
    sides["unchanged"] = [each for each in results if not each.is_changed]
    statuses = sorted({*STATUSES, *(each.status for each in results)})
    rows = []
    for name, side in sides.items():
        counts = Counter(each.status for each in side)
        rows.append([name, len(side), *(counts[status] for status in statuses)])
    print_table(["Programs", "All", *(f"Exit {status}" for status in statuses)], rows)

    used = {name: count_parts(side) for name, side in sides.items()}
    undecided = {name: count_parts(each for each in side if not each.has_verdict) for name, side in sides.items()}
    all_used, all_undecided = sum(used.values(), Counter[str]()), sum(undecided.values(), Counter[str]())
    parts = sorted(all_undecided, key=lambda part: all_undecided[part] / all_used[part], reverse=True)
    print_table(
        ["Part", *(f"No verdict, {name}" for name in sides)],
        ([part, *(f"{undecided[name][part]} of {used[name][part]}" for name in sides)] for part in parts),
    )

    broken = sorted((each for each in results if each.breaks_rule), key=lambda each: each.seed)
    print(f"{len(broken)} of {len(results)} commands break the rule.")
    for result in broken:
        print(f"- {heading(result)}")


def count_parts(results: Iterable[Result]) -> Counter[str]:
    return Counter(part for result in results for part in make_program(result.seed).parts)


def write_program(seed: int, folder: Path) -> None:
    program = make_program(seed)
    folder.mkdir(parents=True, exist_ok=True)
    program.write(folder)
    (folder / "stdin.txt").write_text(program.stdin)
    print(program.source)
    for is_changed in (True, False):
        print("# ort-bisect", shlex.join(arguments_of(seed, is_changed)), "< stdin.txt")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--executable", type=Path, help="another ort-bisect than this environment's")
    parser.add_argument("--results", type=Path, help="a file for each ort-bisect; what it holds is not rerun")
    parser.add_argument("--tally", action="store_true", help="tally the results so far, and run nothing")
    parser.add_argument("--seed", type=int, help="run this program alone, and show what ort-bisect prints")
    parser.add_argument("--write", type=Path, metavar="FOLDER", help="print that program and write its files instead")
    options = parser.parse_args()
    executable = [str(options.executable.absolute())] if options.executable else [sys.executable, "-m", "ort_bisect"]

    if options.write:
        if options.seed is None:
            parser.error("--write needs --seed")
        write_program(options.seed, options.write)
        return 0
    if options.seed is not None:
        results = [compare(executable, options.seed, is_changed) for is_changed in (True, False)]
        for result in results:
            print(heading(result), result.printed, sep="\n")
    else:
        if not options.results:
            parser.error("give --results a file, such as results.jsonl")
        seeds = range(options.first_seed, options.first_seed + options.programs)
        if not options.tally:
            run_missing(executable, seeds, options.jobs, options.results)
        results = read_results(options.results, seeds)
        print_tally(results)
    return 1 if any(result.breaks_rule for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
