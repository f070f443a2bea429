"""Which GPUs a build is for."""

import re
from collections.abc import Sequence

from ort_builds.errors import BadCandidate, Unavailable


def gpus_to_build_for(flags: Sequence[str], typed: str | None) -> tuple[tuple[int, ...], int | None]:
    """The architectures in the build's flags, or in `--gpu-arch`, or else this machine's. Only those have a driver."""
    if defined := [flag.partition("=")[2] for flag in flags if flag.startswith("CMAKE_CUDA_ARCHITECTURES=")]:
        return tuple(sorted(map(int, re.findall(r"\d+", defined[-1])))), None
    return (parse_architectures(typed), None) if typed else _this_machines_gpus()


def parse_architectures(text: str) -> tuple[int, ...]:
    """From `90`, `9.0`, `sm_90` or several of them."""
    words = [re.fullmatch(r"(?:sm_?)?(\d\d?)\.?(\d)", word) for word in re.split(r"[,; ]+", text.strip().lower())]
    if not all(words):
        raise BadCandidate(
            f"'{text}' is no GPU architecture. Write it as in 90; "
            "`nvidia-smi --query-gpu=compute_cap --format=csv` shows it."
        )
    return tuple(sorted({int(word[1] + word[2]) for word in words if word}))


def _this_machines_gpus() -> tuple[tuple[int, ...], int]:
    """The architectures of this machine's GPUs, and its driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
        gpus = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        capabilities = {pynvml.nvmlDeviceGetCudaComputeCapability(gpu) for gpu in gpus}
        driver = int(pynvml.nvmlSystemGetDriverVersion().split(".")[0])
    except pynvml.NVMLError as error:
        raise Unavailable(
            f"there is no NVIDIA GPU here to build for ({error}). Give --gpu-arch, such as 90, or --device cpu."
        ) from None
    return tuple(sorted(10 * major + minor for major, minor in capabilities)), driver
