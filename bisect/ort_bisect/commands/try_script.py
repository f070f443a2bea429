"""Finds a short script that shows what a shrunk workload shows, by running it on both candidates."""

import math
import re
import shutil
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from ort_bisect.change import Change
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.share.script.endings import figure_in, outputs_differ, without_values
from ort_bisect.share.script.reproduction import Reproduction
from ort_bisect.share.script.source import SCRIPT_FILE, Script
from ort_bisect.shrink.symptoms import LEAST_SHARE
from ort_builds.errors import BadCandidate, Unavailable
from ort_harness.errors import OutOfTime
from ort_harness.failure import Failure
from ort_harness.failure.cleaning import in_orts_words
from ort_harness.process.library import vocabulary_of
from ort_harness.process.scripts import Printout, run_script

ROUNDS_OF_A_FIGURE = 3
MOST_LINES_OF_A_PRINTOUT = 16

Round = tuple[Printout, Printout]


class ScriptTrial:
    def __init__(self, sampler: Sampler, change: Change, ratio: float | None, folder: Path) -> None:
        """`change` is that of the whole. `ratio` is that of the shrunk workload, whose files are in `folder`."""
        self._sampler, self._change, self._folder = sampler, change, folder
        self._least = max(change.goal.min_effect, LEAST_SHARE * math.log(ratio or 1))

    def best_of(self, scripts: Sequence[Script]) -> Reproduction | None:
        """The first that shows it. Failing that the last that runs, or one that there was no time to run."""
        tried = None
        with suppress(OutOfTime):
            for script in scripts:
                if sides := self._sides_for(script):
                    tried = self._tried(script, sides) or tried
                if tried and tried.shows_it:
                    break
            return tried
        return tried or Reproduction(scripts[0])

    def _sides_for(self, script: Script) -> list[Trial]:
        """Empty if onnx is needed and cannot be installed."""
        sides = [self._change.good, self._change.bad]
        if not script.needs_onnx:
            return sides
        workload = self._change.good.workload
        workload = replace(workload, needs=replace(workload.needs, packages=(*workload.needs.packages, "onnx")))
        sides = [replace(side, workload=workload) for side in sides]
        with suppress(BadCandidate, Unavailable):
            self._sampler.prepare_all(sides)
        return sides if all(map(self._sampler.log.is_usable, sides)) else []

    def _tried(self, script: Script, sides: Sequence[Trial]) -> Reproduction | None:
        """None if it fails on the good candidate too. When the time runs out, the rounds so far count."""
        rounds: list[Round] = []
        with TemporaryDirectory(prefix="ort-bisect-") as scratch:
            path = Path(scratch, SCRIPT_FILE)
            path.write_text(script.text, encoding="utf-8")
            for name in script.files:
                Path(scratch, name).parent.mkdir(exist_ok=True)
                shutil.copyfile(self._folder / name, Path(scratch, name))
            with suppress(OutOfTime), self._sampler.quiet_machine():
                for _ in range(ROUNDS_OF_A_FIGURE if self._change.goal.figure else 1):
                    rounds.append((self._run(path, sides[0]), self._run(path, sides[1])))
                    if rounds[-1][0].ending:
                        return None
        if not rounds:
            raise OutOfTime
        printed = []
        for heading, side, printouts in zip(("# before", "# after"), sides, zip(*rounds, strict=True), strict=True):
            # Two builds may have one version.
            printed += [] if side.candidate.kind == "release" else [heading]
            printed += [line for printout in printouts for line in self._quoted(printout, side, script)]
        return Reproduction(script, printed, self._shows_it(rounds))

    def _run(self, path: Path, side: Trial) -> Printout:
        sampler = self._sampler
        sampler.progress.doing(f"running {SCRIPT_FILE} on {side}")
        seconds = sampler.patience.limits(side, self._change.goal.metric.least_patience).silence
        with sampler.budget.interrupting():
            return run_script(path, sampler.installer.runtime(side.target), seconds)

    def _quoted(self, printout: Printout, side: Trial, script: Script) -> Iterator[str]:
        lines = [line for line in printout.text.splitlines() if line.startswith("onnxruntime ")]
        for line in lines[:MOST_LINES_OF_A_PRINTOUT]:
            # What the real weights and inputs give is as private as they are.
            yield without_values(line) if script.files else line
        if printout.ending:
            words = vocabulary_of(self._sampler.installer.runtime(side.target)).union(re.findall(r"\w+", script.text))
            ending = f"onnxruntime {side.candidate.version or side.candidate}: the script {printout.ending}"
            yield ": ".join(filter(None, [ending, in_orts_words(printout.error, words)]))

    def _shows_it(self, rounds: Sequence[Round]) -> bool:
        goal, (good, bad) = self._change.goal, rounds[0]
        if goal.figure:
            figures = [(figure_in(before.text), figure_in(after.text)) for before, after in rounds]
            changes = [math.log(after / before) for before, after in figures if before and after]
            return len(changes) == len(rounds) and median(changes) >= self._least
        if goal.is_about_outputs:
            return not bad.ending and outputs_differ(good.text, bad.text)
        known = self._sampler.log.failures(self._change.bad)[-1].failure
        vocabulary = vocabulary_of(self._sampler.installer.runtime(self._change.bad.target))
        return bool(bad.failure and is_same_but_for_names(bad.failure, known, vocabulary))


def is_same_but_for_names(one: Failure, other: Failure, vocabulary: Container[str]) -> bool:
    """A cut has other names than the whole, so only the words of ONNX Runtime's `vocabulary` count."""

    def without_names(failure: Failure) -> Failure:
        return replace(failure, message=" ".join(word for word in failure.message.split() if word in vocabulary))

    return without_names(one).is_like(without_names(other))
