"""For an end on which the workload does not run: the nearest release on which it does."""

import bisect
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ort_bisect.candidates.candidate import Candidate
from ort_bisect.errors import BadRequest
from ort_bisect.measure.essential import EndFails
from ort_bisect.measure.metrics import load_metric
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.search import Purpose
from ort_harness.errors import OutOfTime

MODEL_TOO_NEW = re.compile(
    r"Unsupported model IR version|official released onnx opset|NOT_IMPLEMENTED|not a registered"
)


@contextmanager
def naming_a_release_that_runs(sampler: Sampler, line: Sequence[Trial]) -> Iterator[None]:
    """Where the workload fails on a trial in the block, the error names the first later release that runs it."""
    try:
        yield
    except EndFails as failed:
        onward = _later_releases(sampler, failed.trial) or (line[1:] if failed.trial in line[:1] else [])
        if first := first_to_run(sampler, failed.trial, onward):
            raise BadRequest(f"{failed.cause} The first release that runs it is {first}: start from there.") from None
        raise


def first_to_run(sampler: Sampler, failing: Trial, onward: Sequence[Trial]) -> Trial | None:
    """The first of `onward` that runs the workload. `onward` leads away from `failing`."""
    log = sampler.log

    def runs(trial: Trial) -> bool:
        if not log.have_run(trial) and not log.failures(trial):
            sampler.prepare_all([trial])
            if log.is_ready(trial):
                sampler.block(load_metric("crash"), [trial], Purpose.SEARCH, trial)
        return log.have_run(trial)

    def is_past_the_fault(trial: Trial) -> bool:
        return runs(trial) or not log.fails_like(trial, failing)

    with suppress(OutOfTime):
        if onward and is_past_the_fault(onward[-1]):
            for trial in onward[bisect.bisect_left(onward, True, key=is_past_the_fault) :]:
                if runs(trial) or log.fails_like(trial, onward[-1]):
                    return trial if log.have_run(trial) else None
    return None


def _later_releases(sampler: Sampler, failing: Trial) -> list[Trial]:
    """The releases after `failing`, if its error says that the model is too new for it."""
    sources, version = sampler.installer.sources, failing.candidate.version
    if not (version and any(MODEL_TOO_NEW.search(str(each)) for each in sampler.log.failures(failing))):
        return []
    later = [Candidate.of_release(each, sources.catalog) for each in sources.catalog.releases if each > version]
    trials = [failing.with_candidate(candidate) for candidate in later]
    return [trial for trial in trials if trial.target.wheel]
