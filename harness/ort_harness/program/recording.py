"""Writes the sessions that a program reported as a workload: a file, and the models and inputs that it names."""

import math
import re
import shutil
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from ort_harness.effort import QUOTA
from ort_harness.errors import BadWorkload
from ort_harness.model.external import external_files
from ort_harness.model.signature import read_signature
from ort_harness.outputs.comparing import Array
from ort_harness.program.kept_calls import KeptArrays, arrays_within, by_time
from ort_harness.program.session_reports import ReportedSession
from ort_harness.program.settings import without_incidental
from ort_harness.program.stages import ProgramStage
from ort_harness.runner.common.decoders import CACHE, FIRST_TOKEN, NEXT_TOKEN, is_of_the_cache
from ort_harness.workload.feedback import Feedback
from ort_harness.workload.file_keys import SessionOptions, StageKeys

WORKLOAD, MODELS, INPUTS = "workload.toml", "models", "inputs"
MOST_PROMPTS, MOST_STEPS = 4, 16
"""Every process of a replay goes through all of them twice."""


@dataclass(frozen=True)
class RecordedStage:
    name: str
    model: str
    """In the folder, as is `inputs`."""
    model_bytes: int
    providers: list[str]
    calls: int
    recorded_calls: int
    inputs: str | None
    input_names: list[str]
    input_bytes: int


class RecordingWriter:
    def __init__(self, folder: Path) -> None:
        self.notes: list[str] = []
        """What a replay will not do as the program did."""
        self._folder = folder
        self._models: dict[tuple[str | None, str], Path] = {}
        self._file_names = Counter[str]()

    def write(self, stages: Mapping[str, ProgramStage]) -> list[RecordedStage]:
        called = {name: stage for name, stage in stages.items() if stage.kept}
        if idle := [name for name in stages if name not in called]:
            fate = "is left out" if called else "gets generated inputs"
            self.notes += [f"No inputs of '{name}' were seen, so it {fate}." for name in idle]
        prompts = sum(len(stage.calls_of(FIRST_TOKEN)) for stage in stages.values())
        written = [self._stage(name, stage, prompts) for name, stage in (called or stages).items()]
        text = tomli_w.dumps({"stage": [_filled(table) for table, _ in written]})
        (self._folder / WORKLOAD).write_text(text, encoding="utf-8")
        return [recorded for _, recorded in written]

    def _stage(self, name: str, stage: ProgramStage, prompts: int) -> tuple[dict[str, Any], RecordedStage]:
        """`prompts` counts those that all the program's decoders have read."""
        session, file_name = stage.sessions[0], self._file_name(name)
        model, inputs = self._model(session, file_name), Path(INPUTS, file_name)
        most_calls = MOST_PROMPTS if prompts else QUOTA.first_calls
        calls = list(arrays_within(by_time(stage.kept)[:most_calls], QUOTA.stage_bytes))
        for number, arrays in enumerate(calls):
            _save_npz(self._folder / inputs / f"{number:02}.npz", arrays)
        providers = [each for each in session.got if each in session.asked] or session.got
        given, reloads = session.given, [len(each.calls) for each in stage.sessions if each.pid == session.pid]
        table = {
            "name": name,
            "model": model.as_posix(),
            "data": inputs.as_posix() if calls else None,
            "providers": providers,
            "io_binding": any(call.io_binding for call in stage.kept),
            "callers": callers if (callers := max(map(_most_at_once, stage.sessions))) > 1 else None,
            "reload_every": max(1, round(np.median(reloads))) if len(reloads) > 2 else None,
            "disabled_optimizers": given["disabled_optimizers"],
            "custom_ops": [self._copy(Path(each), Path(MODELS, Path(each).name)) for each in given["custom_ops"]],
            "session_options": _session_options(session),
            "config": given["config_entries"],
            "provider_options": {
                each: without_incidental(given["provider_options"].get(each, {})) for each in providers
            },
        }
        table["steps"] = self._steps(table, stage, prompts)
        self.notes += [
            f"'{name}' was made with {method}, which a workload cannot say." for method in given["unrecorded"]
        ]
        self.notes += [
            f"'{name}' asked for {each} and did not get it." for each in session.asked if each not in providers
        ]
        saved = (name for arrays in calls for name in _as_data(arrays))
        names = list(dict.fromkeys(CACHE if stage.is_decoder and is_of_the_cache(name) else name for name in saved))
        sizes = self._size(model if model.parent == Path(MODELS) else model.parent), self._size(inputs)
        return table, RecordedStage(
            name, model.as_posix(), sizes[0], providers, len(stage.calls), len(calls), table["data"], names, sizes[1]
        )

    def _steps(self, table: dict[str, Any], stage: ProgramStage, prompts: int) -> int | None:
        if not stage.is_decoder:
            return None
        name, steps = table["name"], math.ceil(len(stage.calls_of(NEXT_TOKEN)) / max(1, prompts))
        if steps and not self._takes_steps(table):
            self.notes.append(f"Only the prompts of '{name}' are replayed. To time its steps, compare the program.")
            return None
        if steps > MOST_STEPS:
            self.notes.append(f"'{name}' took about {steps:,} steps a prompt. To replay more, raise its `steps`.")
        return min(steps, MOST_STEPS)

    def _takes_steps(self, table: dict[str, Any]) -> bool:
        keys = StageKeys(model=table["model"], provider_options=table["provider_options"])
        with suppress(BadWorkload):
            return Feedback.of(keys, read_signature(self._folder / table["model"])).takes_steps
        return False

    def _file_name(self, stage: str) -> str:
        plain = re.sub(r"[^\w.-]|^\.", "_", stage)[:80]
        self._file_names[plain.lower()] += 1
        return plain if (count := self._file_names[plain.lower()]) == 1 else f"{plain}+{count}"

    def _model(self, session: ReportedSession, file_name: str) -> Path:
        """One with external weights gets a folder of its own, since those often have one name."""
        key, copy = (session.copy, session.model), Path(str(session.copy))
        if key not in self._models:
            with copy.open("rb") as file:
                suffix = ".ort" if file.read(8)[4:] == b"ORTM" else ".onnx"
            weights = list(self._external_weights(copy, session))
            self._models[key] = model = Path(MODELS, file_name if weights else "", file_name + suffix)
            self._copy(copy, model)
            for place in weights:
                self._copy(Path(session.model).parent / place, model.parent / place)
        return self._models[key]

    def _external_weights(self, copy: Path, session: ReportedSession) -> Iterator[Path]:
        with suppress(BadWorkload):
            for file in external_files(copy):
                place = Path(file).relative_to(copy.parent) if file.is_relative_to(copy.parent) else file
                is_beside = session.path and ".." not in place.parts and not place.anchor
                if is_beside and (Path(session.model).parent / place).is_file():
                    yield place
                else:
                    self.notes.append(f"The weights in '{place}' were not found. Put them beside their model.")

    def _copy(self, source: Path, place: Path) -> str:
        (self._folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, self._folder / place)
        return place.as_posix()

    def _size(self, place: Path) -> int:
        path = self._folder / place
        return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _save_npz(path: Path, arrays: KeptArrays) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # `numpy.savez` cannot take an array that is named like one of its own parameters.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in _as_data(arrays).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)


def _as_data(arrays: KeptArrays) -> dict[str, Array]:
    """Sequences and maps as a workload's `data` names them: `x/0`, `x/keys` and `x/values`."""
    named = {}
    for (name, part), array in arrays.items():
        if part:
            named[f"{name}/{part.strip('[]')}"] = array
        elif (name, "[keys]") in arrays:
            named[f"{name}/values"] = array[0]
        else:
            named[name] = array
    return named


def _most_at_once(session: ReportedSession) -> int:
    starts, ends = session.calls[:, 0], np.sort(session.calls[:, 1])
    return int((np.arange(1, len(starts) + 1) - np.searchsorted(ends, starts, side="right")).max(initial=0))


def _session_options(session: ReportedSession) -> dict[str, Any]:
    return SessionOptions.model_validate({key: session.settings[key] for key in session.chosen}).model_dump()


def _filled(table: Mapping[str, Any]) -> dict[str, Any]:
    inner = {key: _filled(value) if isinstance(value, dict) else value for key, value in table.items()}
    return {key: value for key, value in inner.items() if value not in (None, [], {})}
