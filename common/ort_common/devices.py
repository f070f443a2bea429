"""The devices that `--device` names, and what each of them needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

OFF_OR_ON = ("0", "1")

OptionChoices = Mapping[str, tuple[str, ...]]
"""A provider's options, each with the values that are worth an experiment."""


@dataclass(frozen=True, eq=False)
class Device:
    name: str
    provider: str
    """Its execution provider."""
    fallback: "Device | None" = None
    """Runs the nodes that this one cannot."""
    is_gpu: bool = False
    package: str = "onnxruntime"
    """The package on the index whose wheels hold the provider."""
    nightly_package: str = "ort-nightly"
    c_name: str = ""
    """The provider's name in the C API, as in `UpdateCUDAProviderOptions`."""
    spells_flags_as_words: bool = False
    """Whether its options take `True` and `False`, and not 1 and 0."""
    stream_options: OptionChoices = field(default_factory=dict)
    """Those that decide what runs beside what."""
    kernel_options: OptionChoices = field(default_factory=dict)
    """Those that choose kernels and memory."""

    def __str__(self) -> str:
        return self.name

    @property
    def chain(self) -> list["Device"]:
        """This device, then those that it falls back to."""
        return [self, *self.fallback.chain] if self.fallback else [self]

    @property
    def providers(self) -> list[str]:
        """What a session on this device asks for, first choice first."""
        return [device.provider for device in self.chain]


CPU = Device("cpu", "CPUExecutionProvider")

CUDA = Device(
    "cuda",
    "CUDAExecutionProvider",
    fallback=CPU,
    is_gpu=True,
    package="onnxruntime-gpu",
    nightly_package="ort-nightly-gpu",
    c_name="CUDA",
    stream_options={"do_copy_in_default_stream": OFF_OR_ON, "use_ep_level_unified_stream": OFF_OR_ON},
    kernel_options={
        "cudnn_conv_use_max_workspace": OFF_OR_ON,
        "cudnn_conv_algo_search": ("EXHAUSTIVE", "HEURISTIC"),
        "use_tf32": OFF_OR_ON,
        "prefer_nhwc": OFF_OR_ON,
        "cudnn_conv1d_pad_to_nc1d": OFF_OR_ON,
        "fuse_conv_bias": OFF_OR_ON,
        "arena_extend_strategy": ("kNextPowerOfTwo", "kSameAsRequested"),
    },
)

TENSORRT = Device(
    "tensorrt",
    "TensorrtExecutionProvider",
    fallback=CUDA,
    is_gpu=True,
    package=CUDA.package,
    nightly_package=CUDA.nightly_package,
    c_name="TensorRT",
    spells_flags_as_words=True,
    kernel_options={"trt_builder_optimization_level": ("3", "5"), "trt_context_memory_sharing_enable": OFF_OR_ON},
)

DEVICES = {device.name: device for device in (CPU, CUDA, TENSORRT)}
BY_PROVIDER = {device.provider: device for device in DEVICES.values()}
