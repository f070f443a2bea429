"""Turns a stage's providers and options into ONNX Runtime's own spelling."""

from ort_harness.errors import BadWorkload
from ort_harness.plan import CPU, CUDA, TENSORRT
from ort_harness.workload.file_keys import Scalar, Stage, unknown

PROVIDERS = {"cpu": CPU, "cuda": CUDA, "tensorrt": TENSORRT}
DEVICE_PROVIDERS = {"cpu": [CPU], "cuda": [CUDA, CPU], "tensorrt": [TENSORRT, CUDA, CPU]}
ENUM_PREFIXES = {"execution_mode": "ORT_", "execution_order": "", "graph_optimization_level": "ORT_ENABLE_"}


def providers(stage: Stage, device: str) -> list[str]:
    return [_provider(name) for name in stage.providers] if stage.providers else DEVICE_PROVIDERS[device]


def provider_options(stage: Stage) -> dict[str, dict[str, str]]:
    return {
        # TensorRT's flags are the words True and False; every other provider's are 1 and 0.
        _provider(name): {key: str(v) if _provider(name) == TENSORRT else as_text(v) for key, v in options.items()}
        for name, options in stage.provider_options.items()
    }


def session_options(stage: Stage, threads: int | None) -> dict[str, bool | int | str]:
    options = stage.session_options.model_dump(exclude_none=True)
    for key in options.keys() & ENUM_PREFIXES:
        options[key] = (ENUM_PREFIXES[key] + options[key].upper()).replace("ENABLE_DISABLE", "DISABLE")
    if (chosen := stage.threads if threads is None else threads) is not None:
        options["intra_op_num_threads"] = chosen
    return options


def as_text(value: Scalar) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _provider(name: str) -> str:
    short = name.lower().removesuffix("executionprovider")
    if short not in PROVIDERS and not name.endswith("ExecutionProvider"):
        raise BadWorkload(f"{unknown('provider', name, list(PROVIDERS))} Others go by their full name.")
    return PROVIDERS.get(short, name)
