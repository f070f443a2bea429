"""How a script measures and prints each metric, and what two candidates' printouts say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ort_common.sentences import HIDDEN
from ort_common.system import IS_WINDOWS

PRINT = 'print(f"onnxruntime {onnxruntime.__version__}: '
_PRINTED = re.compile(r"^onnxruntime \S+: (.*)", re.MULTILINE)
_NUMBER = re.compile(r"-?\d+\.?\d*(?:e[+-]?\d+)?")


@dataclass(frozen=True)
class Ending:
    """In its lines, RUN stands for the call that runs an item, and COUNT for how often that should be done."""

    lines: Sequence[str]
    before_loading: Sequence[str] = ()
    after_loading: Sequence[str] = ()
    repeats: int = 1
    """How often it goes through COUNT items."""


_TIMES = "times = timeit.repeat(lambda: RUN, number=1, repeat=COUNT)"
_START, _LOADED = ["start = time.perf_counter()"], ["loading = time.perf_counter() - start"]
_REPEATED = ["for _ in range(COUNT):", "    RUN"]
if IS_WINDOWS:
    _PEAK = [
        "counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS",
        "ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))",
    ]
    _SAID_PEAK = "{counters[1]} bytes as peak working set"
else:
    _PEAK = ["peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss"]
    _SAID_PEAK = "{peak} as peak memory (ru_maxrss)"

BY_METRIC = {
    "time": Ending([_TIMES, PRINT + '{1000 * np.median(times):.4g} ms an item (median of COUNT)")']),
    "p99": Ending([_TIMES, PRINT + '{1000 * np.percentile(times, 99):.4g} ms (99th percentile of COUNT items)")']),
    "cpu": Ending(
        [
            "seconds = timeit.timeit(lambda: RUN, timer=time.process_time, number=COUNT)",
            PRINT + '{1000 * seconds / COUNT:.4g} ms of CPU time an item")',
        ]
    ),
    "load": Ending([PRINT + '{1000 * loading:.4g} ms to make the session")'], _START, _LOADED),
    "first": Ending(
        [
            "running = timeit.timeit(lambda: RUN, number=1)",
            PRINT + '{1000 * (loading + running):.4g} ms to make the session and run it once")',
        ],
        _START,
        _LOADED,
    ),
    "memory": Ending(["for _ in range(5):", "    RUN", *_PEAK, PRINT + _SAID_PEAK + '")']),
    "leak": Ending([*_REPEATED, *_PEAK, PRINT + _SAID_PEAK + ' after COUNT items")']),
    "crash": Ending([*_REPEATED, PRINT + 'it ran")']),
    "output": Ending(
        [
            "for output in map(np.asarray, RUN):",
            "    values = output.ravel()",
            "    checksum = np.cos(np.arange(values.size)) @ values if values.dtype.kind in 'biuf' else 0",
            "    " + PRINT + 'shape {output.shape}, checksum {checksum:.6g}, first values {values[:4]}")',
        ]
    ),
}

_REPEATS = 5
IN_THREADS = Ending(
    [
        "",
        "def work(session, feeds, devices):",
        "    binding = session.io_binding()",
        "    for _ in range(COUNT):",
        "        for name, value in feeds.items():",
        "            is_array = isinstance(value, np.ndarray)",
        "            (binding.bind_cpu_input if is_array else binding.bind_ortvalue_input)(name, value)",
        "        for name, device in devices.items():",
        "            binding.bind_output(name, device)",
        "        session.run_with_iobinding(binding)",
        "",
        "with ThreadPoolExecutor(len(threads)) as pool:",
        f"    times = timeit.repeat(lambda: list(pool.map(work, *zip(*threads))), number=1, repeat={_REPEATS})",
        PRINT + '{1000 * np.median(times) / COUNT:.4g} ms an item")',
    ],
    repeats=_REPEATS,
)
"""The time of sessions that run side by side, or whose values stay on a GPU."""


def figure_in(printed: str) -> float | None:
    said = _PRINTED.search(printed)
    number = said and _NUMBER.match(said[1])
    return float(number[0]) if number else None


def without_values(line: str) -> str:
    """A printed line without the first values of an output, nor the checksum of a single value."""
    line = re.sub(r"(shape \((?:1\b,? ?)*\), checksum )[^,]*", rf"\1{HIDDEN}", line)
    return re.sub(r"(?<=, first values ).*", HIDDEN, line)


def outputs_differ(printed: str, other: str) -> bool:
    one, another = ("\n".join(_PRINTED.findall(each)) for each in (printed, other))
    # numpy pads its columns to the longest value.
    if len({re.sub(r"\s", "", _NUMBER.sub("0", each)) for each in (one, another)}) > 1:
        return True
    before, after = (np.array(_NUMBER.findall(each), float) for each in (one, another))
    return not np.allclose(before, after, rtol=1e-4, atol=1e-5)
