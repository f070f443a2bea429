"""The remedies that `run` finds for each regression in tests/data/regressions/cases.json, and what they cost.

python benchmarks/remedies.py                         every case
python benchmarks/remedies.py conv_silu --pair        only from the last good release to the first bad one

Times leave out waiting for other searches on the machine. Run it twice: the first time also installs releases.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from ort_bisect import api
from ort_bisect.candidates.installer import WAITING
from real_releases import CASES, options_for


class Stopwatch(api.Progress):
    def __init__(self) -> None:
        self.seconds = {"search": 0.0, "remedies": 0.0, "waiting": 0.0}
        self._phase, self._counting, self._since = "search", "search", time.monotonic()

    def say(self, text: str) -> None:
        self._count("waiting" if text == WAITING else self._phase)

    def doing(self, text: str) -> None:
        self._count(self._phase)

    def outlook(self, text: str) -> None:
        self._phase = "remedies" if text.startswith("Trying remedies") else self._phase
        self._count(self._phase)

    def _count(self, next_towards: str) -> None:
        now = time.monotonic()
        self.seconds[self._counting] += now - self._since
        self._counting, self._since = next_towards, now


def in_short(remedy) -> str:
    what = remedy.release or json.dumps(remedy.settings)
    return (
        f"{what} {remedy.ratio:.2f}x ({remedy.interval[0]:.2f} to {remedy.interval[1]:.2f})" if remedy.ratio else what
    )


def is_regression(case: dict) -> bool:
    return case["kind"] in ("slowdown", "output", "crash") and "NOT a regression" not in case.get("note", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--pair", action="store_true")
    arguments = parser.parse_args()
    cases = [case for case in json.loads(CASES.read_text()) if case["name"] in (arguments.names or [case["name"]])]
    print("| case | range | step | remedies, with their ratio to GOOD | recorded fix | search | remedies |")
    print("|---|---|---|---|---|---|---|")
    details = []
    with tempfile.TemporaryDirectory() as scratch:
        for case in filter(is_regression, cases):
            ends = [case[key] for key in (("last_good", "first_bad") if arguments.pair else ("good", "bad"))]
            options, watch = options_for(case, Path(scratch, "ort-bisect.db"), no_remedies=False), Stopwatch()
            outcome = api.run(*ends, options=options, progress=watch)
            watch.doing("")
            step = outcome.steps[0] if outcome.steps else None
            cells = [
                case["name"],
                " to ".join(ends),
                step.first_bad + (f", {step.ratio:.2f}x" if step.ratio else "") if step else outcome.verdict,
                "; ".join(map(in_short, outcome.remedies)) or "none",
                case.get("fixed_in", ""),
                *(f"{watch.seconds[phase]:.0f} s" for phase in ("search", "remedies")),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
            details += [f"{case['name']}: {text}" for text in (*(r.text for r in outcome.remedies), *outcome.notes)]
    print("", *details, sep="\n")


if __name__ == "__main__":
    main()
