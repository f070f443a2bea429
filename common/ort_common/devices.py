"""The devices that `--device` names, and what each of them needs.

A provider that official wheels carry needs only its entry in `DEVICES`, with a name, a provider and a fallback.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

OFF_OR_ON = ("0", "1")

OptionChoices = Mapping[str, tuple[str, ...]]
"""A provider's options, each with the values that are worth an experiment."""


@dataclass(frozen=True)
class ProviderBuild:
    """What it takes to compile ONNX Runtime for a device. docs/benchmarks.md has the measurements."""

    flags: tuple[str, ...] | None = None
    """Those of `build.py` that add the provider. None if the built-in build does not know them."""
    homes: tuple[str, ...] = ()
    """Variables that name the folders of its libraries. `build.py` has a flag of the same name for each."""
    has_kernels: bool = False
    """Whether its folders hold a file for each operator, which a lean build may leave out."""
    common_headers: tuple[str, ...] = ()
    """What most of its files include, and a lean build precompiles."""
    job_bytes: int = 2 * 2**30
    """The memory to allow for each compiler."""
    full_seconds: int = 3100
    lean_seconds: int = 1000
    """The CPU time of a first build."""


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
    """The name that its nightlies had until October 2024."""
    c_name: str = ""
    """The provider's name in the C API, as in `UpdateCUDAProviderOptions`."""
    spells_flags_as_words: bool = False
    """Whether its options take `True` and `False`, and not 1 and 0."""
    stream_options: OptionChoices = field(default_factory=dict)
    """Those that decide what runs beside what."""
    kernel_options: OptionChoices = field(default_factory=dict)
    """Those that choose kernels and memory."""
    operator_options: Mapping[str, OptionChoices] = field(default_factory=dict)
    """Those that reach only some operators, by a part of those operators' names."""
    source_name: str = ""
    """Its folder under `core/providers` in ONNX Runtime's source, where that is not `name`."""
    has_own_library: bool = False
    """Whether the provider is a shared library, which ONNX Runtime loads at run time."""
    needs_cuda: bool = False
    """Whether it runs on an NVIDIA GPU, with CUDA and cuDNN."""
    needs_tensorrt: bool = False
    systems: tuple[str, ...] = ("Linux", "Windows", "macOS")
    """Those whose official wheels hold the provider."""
    build: ProviderBuild = ProviderBuild()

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

    @property
    def folder(self) -> str:
        return self.source_name or self.name

    @property
    def target(self) -> str:
        """CMake's name for the provider's library."""
        return f"onnxruntime_providers_{self.folder}"

    def runs_on_builds_for(self, other: "Device") -> bool:
        """A build for TensorRT serves CUDA too. It does not serve the CPU, whose wheels are another package."""
        return self in other.chain and self.package == other.package


CPU = Device("cpu", "CPUExecutionProvider", build=ProviderBuild(flags=(), has_kernels=True))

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
        "use_tf32": OFF_OR_ON,
        "prefer_nhwc": OFF_OR_ON,
        "arena_extend_strategy": ("kNextPowerOfTwo", "kSameAsRequested"),
    },
    operator_options={
        "Conv": {
            "cudnn_conv_use_max_workspace": OFF_OR_ON,
            "cudnn_conv_algo_search": ("EXHAUSTIVE", "HEURISTIC"),
            "cudnn_conv1d_pad_to_nc1d": OFF_OR_ON,
            "fuse_conv_bias": OFF_OR_ON,
        },
        # 0 lets ONNX Runtime choose. 19 is flash, memory-efficient or unfused attention, and not cuDNN's.
        "Attention": {"sdpa_kernel": ("0", "19")},
    },
    has_own_library=True,
    needs_cuda=True,
    systems=("Linux", "Windows"),
    build=ProviderBuild(
        flags=("--use_cuda",),
        homes=("CUDA_HOME", "CUDNN_HOME"),
        has_kernels=True,
        common_headers=("core/providers/shared_library/provider_api.h", "core/providers/cuda/cuda_kernel.h"),
        job_bytes=4 * 2**30,
        full_seconds=10_000,
        lean_seconds=1600,
    ),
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
    has_own_library=True,
    needs_cuda=True,
    needs_tensorrt=True,
    systems=CUDA.systems,
    build=replace(
        CUDA.build, flags=("--use_tensorrt",), homes=("TENSORRT_HOME",), has_kernels=False, common_headers=()
    ),
)

DIRECTML = Device(
    "directml",
    "DmlExecutionProvider",
    fallback=CPU,
    is_gpu=True,
    package="onnxruntime-directml",
    nightly_package="ort-nightly-directml",
    c_name="DirectML",
    source_name="dml",
    systems=("Windows",),
)

COREML = Device("coreml", "CoreMLExecutionProvider", fallback=CPU, is_gpu=True, c_name="CoreML", systems=("macOS",))

DEVICES = {device.name: device for device in (CPU, CUDA, TENSORRT, DIRECTML, COREML)}
BY_PROVIDER = {device.provider: device for device in DEVICES.values()}


def default_device(*, has_nvidia_gpu: bool) -> Device:
    return CUDA if has_nvidia_gpu else CPU
