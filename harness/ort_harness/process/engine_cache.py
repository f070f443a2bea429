"""Where TensorRT keeps a stage's engines. ONNX Runtime's own key leaves out weights, shapes and most options."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np

from ort_common.devices import TENSORRT
from ort_harness.model.external import external_files
from ort_harness.plan import InputPlan, Plan, StagePlan
from ort_harness.process import gpu


def with_engine_cache(plan: Plan, environment: Path, variables: Mapping[str, str]) -> Plan:
    """The plan with a cache folder for each TensorRT stage, so that only a candidate's first process builds engines."""
    if not any(TENSORRT.provider in stage.providers for stage in plan.stages):
        return plan
    settings = {name: value for name, value in variables.items() if name.startswith(("ORT_TENSORRT_", "NVIDIA_TF32"))}
    key, stages = json.dumps([str(environment), gpu.describe(), settings], sort_keys=True), []
    for stage in plan.stages:
        # Earlier stages decide the shapes of this one's inputs, so each key goes on from the last.
        key = hashlib.sha256(json.dumps([key, _description(stage)], sort_keys=True).encode()).hexdigest()[:16]
        if TENSORRT.provider in stage.providers:
            own = stage.provider_options.get(TENSORRT.provider, {})
            folder = Path(own.get("trt_engine_cache_path") or environment / "tensorrt-engines") / key
            Path(plan.folder or "", folder).mkdir(parents=True, exist_ok=True)
            options = {"trt_engine_cache_enable": "True", **own, "trt_engine_cache_path": str(folder)}
            stage = replace(stage, provider_options=stage.provider_options | {TENSORRT.provider: options})
        stages.append(stage)
    return replace(plan, stages=stages)


def _description(stage: StagePlan) -> dict[str, object]:
    """All of a stage that can change its engines."""
    path = Path(stage.model or str(stage.function).rpartition(":")[0])
    files = [path, *(_external_files(path, _version(path)) if stage.model else ())]
    return asdict(stage) | {
        "model": [_sha256(file, _version(file)) for file in files],
        "inputs": [[each.name, each.from_stage, each.from_output, _shapes(each)] for each in stage.inputs],
    }


def _shapes(plan: InputPlan) -> list[object]:
    if made := plan.generated:
        return [list(map(str, made.sizes)) or made.shape]
    return [np.load(file, mmap_mode="r").shape for file in plan.files if file.endswith(".npy")]


def _version(path: Path) -> tuple[int, ...]:
    """A key that changes when the file does, so that a large model is read once and not for every process."""
    found = path.stat()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


@cache
def _external_files(path: Path, version: tuple[int, ...]) -> list[Path]:
    return external_files(path)


@cache
def _sha256(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
