"""Builds that were made on one machine, carried in a folder, and measured on another."""

import shutil
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from ort_builds.cache.files import replacing
from ort_builds.index.build_record import BuildRecord, copy_with_record, read_record
from ort_builds.index.private_options import shareable, without_words_of
from ort_builds.index.wheels import PythonVersion, Wheel
from ort_builds.source.builder import BuildOutcome
from ort_builds.source.recipe import operator_option
from ort_common.devices import DEVICES, Device

FAILURE_ENDING = ".failed.json"


@dataclass(frozen=True)
class _FailedBuild:
    """The record of a commit that does not build. Without it, a search would keep asking for that commit."""

    commit: str
    kind: str
    error: str


def pack(outcome: BuildOutcome, kind: str, folder: Path, private: Collection[str] = ()) -> Path | None:
    """Write the wheel or the failure into `folder`, and return that file. A transient failure is not written.

    `private` are the values of options that an error may quote.
    """
    label = f"{outcome.commit[:10]}_{kind[:6]}"
    if outcome.wheel:
        # All commits of a release cycle give one file name, so the label goes where a wheel's build number does.
        name, version, *tags = outcome.wheel.name.split("-")
        path = folder / "-".join([name, version, f"0g{label}", *tags[-3:]])
        with outcome.wheel.open("rb") as wheel, replacing(path) as copy:
            if outcome.record and outcome.record != shareable(outcome.record):
                copy_with_record(wheel, copy, shareable(outcome.record))
            else:
                shutil.copyfileobj(wheel, copy)
        return path
    if outcome.transient:
        return None
    path = folder / f"{label}{FAILURE_ENDING}"
    error = without_words_of(private, outcome.error or "")
    with replacing(path) as file:
        file.write(msgspec.json.encode(_FailedBuild(outcome.commit, kind, error)))
    return path


class CarriedBuilds:
    """The builds of one kind in `--wheels`, as a builder that can make no more."""

    def __init__(self, outcomes: dict[str, BuildOutcome], example: BuildOutcome) -> None:
        assert example.record and example.wheel
        self.outcomes = outcomes
        self.record: BuildRecord = example.record
        self.pythons: set[PythonVersion] = Wheel.at(example.wheel).pythons
        self.required: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def kind(self) -> str:
        return self.record.kind

    def options(self, kernels: Collection[str]) -> list[str]:
        return [*self.record.options, *operator_option(self.record.operators, {*self.required, *kernels})]

    def slots(self) -> int:
        return 0

    def cached(self, commit_id: str) -> BuildOutcome | None:
        outcome = self.outcomes.get(commit_id)
        return None if outcome and outcome.record and not outcome.record.holds(self.required) else outcome

    def require(self, kernels: Collection[str]) -> None:
        self.required.update(kernels)

    def libraries(self) -> list[Path]:
        return []

    def estimate_seconds(self, builds: int) -> float | None:
        return None

    def start(self, commit_id: str) -> None:
        raise AssertionError("it has no slot")

    def running(self) -> set[str]:
        return set()

    def cancel(self, commit_id: str) -> None:
        pass

    def wait(self) -> list[BuildOutcome]:
        return []


def unpack(files: Collection[Path], device: Device) -> dict[str, CarriedBuilds]:
    """By kind, the builds among these files that run on `device`."""
    outcomes: dict[str, dict[str, BuildOutcome]] = defaultdict(dict)
    examples: dict[str, BuildOutcome] = {}
    for path in (path for path in files if path.name.endswith(FAILURE_ENDING)):
        with suppress(msgspec.DecodeError):
            failure = msgspec.json.decode(path.read_bytes(), type=_FailedBuild)
            outcomes[failure.kind][failure.commit] = BuildOutcome(failure.commit, error=failure.error)
    for path in sorted(path for path in files if path.suffix == ".whl"):
        record = read_record(path)
        if record and record.device in DEVICES and device.runs_on_builds_for(DEVICES[record.device]):
            examples[record.kind] = outcomes[record.kind][record.commit] = BuildOutcome(record.commit, path, record)
    return {kind: CarriedBuilds(outcomes[kind], example) for kind, example in examples.items()}
