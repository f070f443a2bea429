"""The user's real inputs: packed if they ask, and otherwise said to be missing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.errors import BadRequest
from ort_bisect.measure.workload import load_plans
from ort_bisect.question import read_question
from ort_bisect.share.allowed import read_plans
from ort_bisect.share.measured_files import CHECKSUMS
from ort_builds.cache.entries import file_sha256
from ort_common.sentences import HIDDEN
from ort_harness.errors import BadWorkload
from ort_harness.plan import Plan, StagePlan
from ort_profiles.records import Run

_NEXT_STEP = "Put them back, run the search again, or leave out --inputs."


def missing_inputs(plans: Sequence[Plan], *, hide_names: bool = False) -> str:
    """A sentence on the inputs that these shared plans lack. Empty if they lack none."""
    names = [f"{s.name}.{each.name}" for plan in plans for s in plan.stages for each in s.inputs if each.file == HIDDEN]
    if not names:
        return ""
    which = "some inputs" if hide_names else ", ".join(dict.fromkeys(names))
    return (
        f"The real values of {which} were measured, and are left out. Made-up values "
        "stand in for them, which may not show the same regression. Only --inputs shares them."
    )


def with_own_inputs(run: Run, shared: Sequence[Plan]) -> tuple[list[Plan], dict[str, bytes]]:
    """The shared plans with their inputs' places in the bundle, and the files for those places."""
    if run.imported:
        raise BadRequest("This run came in a bundle, so its inputs are not on this machine. Leave out --inputs.")
    measured, files = read_plans(run.setup), dict[str, bytes]()
    contents = _measured_contents(run) if any(_input_files(measured)) else {}

    def place(file: str) -> str:
        name = f"inputs/{len(files) + 1}{Path(file).suffix}"
        files[name] = contents[file]
        return name

    def restored(safe: StagePlan, own: StagePlan) -> StagePlan:
        inputs = [
            replace(each, file=i.file and place(i.file), more_files=[*map(place, i.more_files)], generated=i.generated)
            for each, i in zip(safe.inputs, own.inputs, strict=True)
        ]
        return replace(safe, inputs=inputs)

    pairs = zip(shared, measured, strict=True)
    return [replace(safe, stages=list(map(restored, safe.stages, own.stages))) for safe, own in pairs], files


def _measured_contents(run: Run) -> dict[str, bytes]:
    """The contents of the measured input files. A run keeps only their checksums, so they are made again."""
    checksums = {file: each for stored in run.setup.workloads for file, each in stored.get(CHECKSUMS, {}).items()}
    with TemporaryDirectory(prefix="ort-bisect-") as scratch:
        try:
            plans = load_plans(read_question(run.setup).options, run.setup.device, Path(scratch), Path(scratch))
        except BadWorkload as error:
            raise BadRequest(f"The run's inputs cannot be read again: {error} {_NEXT_STEP}") from None
        found = {file_sha256(Path(file)): Path(file) for file in _input_files(plans)}
        wanted = {file: checksums.get(file, "") for file in _input_files(read_plans(run.setup))}
        if not found.keys() >= set(wanted.values()):
            raise BadRequest(f"The workload's inputs are not known to be those that the run measured. {_NEXT_STEP}")
        return {file: found[checksum].read_bytes() for file, checksum in wanted.items()}


def _input_files(plans: Sequence[Plan]) -> Iterator[str]:
    return (file for plan in plans for stage in plan.stages for each in stage.inputs for file in each.files)
