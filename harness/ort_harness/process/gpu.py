"""What NVML says of the GPU that candidates use."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import pynvml

READ_EVERY_SECONDS = 0.02


@dataclass(frozen=True)
class Reading:
    at_ns: int
    utilization_percent: float | None
    power_watts: float | None
    memory_bytes: int


@cache
def _device() -> Any:
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        if first.isdigit():
            return pynvml.nvmlDeviceGetHandleByIndex(int(first))
        return pynvml.nvmlDeviceGetHandleByUUID(first)
    return None


def describe() -> dict[str, str]:
    """The GPU's name and driver, or nothing if there is none."""
    if _device() is None:
        return {}
    return {"gpu": pynvml.nvmlDeviceGetName(_device()), "driver": pynvml.nvmlSystemGetDriverVersion()}


def free_memory() -> int:
    """In bytes. Zero if NVML does not say."""
    return int(_if_supported(lambda: pynvml.nvmlDeviceGetMemoryInfo(_device()).free) or 0)


@contextmanager
def watch(*, enabled: bool) -> Iterator[list[Reading]]:
    """A list that fills while the block runs. Its first reading is from before the block."""
    if not enabled or _device() is None:
        yield []
        return
    readings, done = [_read()], threading.Event()

    def keep_reading() -> None:
        while not done.wait(READ_EVERY_SECONDS):
            readings.append(_read())

    reader = threading.Thread(target=keep_reading, daemon=True)
    reader.start()
    try:
        yield readings
    finally:
        done.set()
        reader.join()


def _read() -> Reading:
    device = _device()
    return Reading(
        time.time_ns(),
        _if_supported(lambda: pynvml.nvmlDeviceGetUtilizationRates(device).gpu),
        _if_supported(lambda: pynvml.nvmlDeviceGetPowerUsage(device) / 1000),
        int(_if_supported(lambda: pynvml.nvmlDeviceGetMemoryInfo(device).used) or 0),
    )


def _if_supported(ask: Callable[[], float]) -> float | None:
    with suppress(pynvml.NVMLError):
        return ask()
    return None
