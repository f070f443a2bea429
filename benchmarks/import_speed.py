"""Times `import`, `percentiles` and `report` against `json.load` of the same ORT profile.

    python benchmarks/import_speed.py [SLICES...]

The profile is a recorded one, its steady runs repeated. `bare` drops every argument but the operator's type, which
is the worst case: there is little for the importer to skip. Commands are timed whole, start-up included.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import median

RECORDED = Path(__file__).parent.parent / "tests/data/ort-profiles/cpu-1.23.2.json"
ORT_BISECT = Path(sys.executable).with_name("ort-bisect")
TIME_JSON_LOAD = "import json, sys, time; t = time.time(); kept = json.load(open(sys.argv[1])); print(time.time() - t)"
REPEATS = 3


def write_profile(path: Path, slices: int, bare: bool) -> None:
    events = json.loads(RECORDED.read_text())
    last_run = [event for event in events if event["name"] == "model_run"][-1]
    events = [event for event in events if event["ts"] >= last_run["ts"]]
    for event in events if bare else ():
        event["args"] = {key: value for key, value in event["args"].items() if key == "op_name"}
    jitter = random.Random(0)
    lines = (
        json.dumps(event | {"ts": event["ts"] + run * 2 * last_run["dur"], "dur": event["dur"] - jitter.randint(0, 1)})
        for run in count()
        for event in events
    )
    with path.open("w") as file:
        for number, line in zip(range(slices), lines, strict=False):
            file.write(("[\n" if number == 0 else ",\n") + line)
        file.write("\n]\n")


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of one command."""
    start = time.perf_counter()
    process = subprocess.Popen([ORT_BISECT, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"ort-bisect {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def one_round(profile: Path) -> tuple[float, ...]:
    db = profile.with_suffix(".db")
    db.unlink(missing_ok=True)
    load = float(subprocess.check_output([sys.executable, "-c", TIME_JSON_LOAD, profile]))
    imported = measure("import", profile, "--db", db)
    percentiles, _ = measure("percentiles", "--json", "--db", db)
    report, _ = measure("report", profile.with_suffix(".html"), "--profile", "big", "--profile", "big", "--db", db)
    return load, *imported, percentiles, report


def main() -> None:
    print("| Events | Slices | File | `json.load` | `import` | Its memory | `percentiles` | `report` of two |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "big.json")
        for bare in (False, True):
            for slices in map(int, sys.argv[1:] or (250_000, 1_000_000)):
                write_profile(profile, slices, bare)
                rounds = [one_round(profile) for _ in range(REPEATS)]
                load, seconds, memory, percentiles, report = map(median, zip(*rounds, strict=True))
                print(
                    f"| {'bare' if bare else 'recorded'} | {slices:,} | {profile.stat().st_size / 1e6:.0f} MB "
                    f"| {load:.2f} s | {seconds:.2f} s ({seconds / load:.2f}x) | {memory:.0f} MB "
                    f"| {percentiles:.2f} s ({percentiles / load:.2f}x) | {report:.2f} s |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
