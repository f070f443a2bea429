"""Turns a stage's providers and options into ONNX Runtime's own spelling."""

from ort_common.devices import BY_PROVIDER, DEVICES
from ort_harness.errors import BadWorkload, unknown
from ort_harness.workload.file_keys import Scalar, StageKeys

ENUM_PREFIXES = {"execution_mode": "ORT_", "execution_order": "", "graph_optimization_level": "ORT_ENABLE_"}


def providers(stage: StageKeys, device: str) -> list[str]:
    return [_provider(name) for name in stage.providers] if stage.providers else DEVICES[device].providers


def provider_options(stage: StageKeys) -> dict[str, dict[str, str]]:
    by_provider = {}
    for name, options in stage.provider_options.items():
        provider = _provider(name)
        takes_words = provider in BY_PROVIDER and BY_PROVIDER[provider].spells_flags_as_words
        by_provider[provider] = {key: str(value) if takes_words else as_text(value) for key, value in options.items()}
    return by_provider


def session_options(stage: StageKeys, threads: int | None) -> dict[str, bool | int | str]:
    options = stage.session_options.model_dump(exclude_none=True)
    for key in options.keys() & ENUM_PREFIXES:
        value = options[key]
        options[key] = "ORT_DISABLE_ALL" if value == "disable_all" else ENUM_PREFIXES[key] + value.upper()
    if (chosen := stage.threads if threads is None else threads) is not None:
        options["intra_op_num_threads"] = chosen
    return options


def as_text(value: Scalar) -> str:
    """The value as ONNX Runtime takes it, with 1 and 0 for true and false."""
    return str(int(value) if isinstance(value, bool) else value)


def _provider(name: str) -> str:
    """The full name of a provider that is given by its device, or by its full name in any case."""
    if device := DEVICES.get(name.lower().removesuffix("executionprovider")):
        return device.provider
    if not name.endswith("ExecutionProvider"):
        raise BadWorkload(f"{unknown('provider', name, list(DEVICES))} Others go by their full name.")
    return name
