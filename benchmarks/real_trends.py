"""`trend` on real wheels, against the steps recorded in tests/data/regressions/cases.json.

python benchmarks/real_trends.py                 each case over its recorded range, and on to its fix
python benchmarks/real_trends.py lrn --all       over every release
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from packaging.version import Version

from ort_bisect import api
from real_releases import CASES, known_steps, options_for


def cells(case: dict, db: Path, *, every_release: bool) -> list[str]:
    """Outputs and failures are left for the default metric to mark."""
    metric = "memory" if case["kind"] == "memory" else "time"
    options = options_for(case, db, metric=metric, find_fix=False, python=None if every_release else case["python"])
    ends = [] if every_release else [case["good"], max(case["bad"], case.get("fixed_in", "0"), key=Version)]
    try:
        trend = api.trend(*ends, options=options)
    except api.BAD_INPUT:
        return ["", "no release runs it", "", "", ""]
    sizes = {step.first_bad: f"{step.ratio:.2f}x " for step in trend.steps}
    marked = {}
    for before, each in zip(trend.candidates, trend.candidates[1:], strict=False):
        if each.marks and (each.marks != before.marks or each.ratio):
            marked[each.name] = sizes.get(each.name, "") + ", ".join(each.marks)
    known = [first_bad for _, first_bad in known_steps(case)] + [case["fixed_in"] for _ in range("fixed_in" in case)]
    found = f"{sum(name in marked for name in known)} of {len(known)}"
    marks = "; ".join(f"{name} {text}" for name, text in marked.items())
    return [str(len(trend.candidates)), marks, found, trend.best or "", str(trend.processes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--all", action="store_true")
    arguments = parser.parse_args()
    print(
        "| Case | Releases | Marked | Recorded steps found | Best | Processes | Time |\n|---|--:|---|--:|---|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for case in json.loads(CASES.read_text()):
            if case["name"] in (arguments.names or [case["name"]]):
                started = time.monotonic()
                row = cells(case, Path(folder, "ort-bisect.db"), every_release=arguments.all)
                print(f"| `{case['name']}` | {' | '.join(row)} | {time.monotonic() - started:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
