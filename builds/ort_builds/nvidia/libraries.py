"""Installs the CUDA and TensorRT libraries that a wheel's providers link to."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from packaging.version import Version

from ort_builds.cache.entries import fingerprint
from ort_builds.environments.environment import Environment
from ort_builds.errors import Unavailable
from ort_builds.index.build_record import read_record
from ort_builds.index.catalog import Catalog
from ort_builds.index.wheels import Wheel
from ort_builds.installing.uv import InstallFailed, install
from ort_builds.nvidia import tensorrt
from ort_common.devices import Device
from ort_common.system import IS_WINDOWS

LIBRARIES = ("cuda-runtime", "cuda-nvrtc", "cublas", "cufft", "curand")
_DLL = re.compile(rb"\0(cu\w+)64_(\d+)\.dll\0")
LAST_SUFFIXED_CUDA = 12
FIRST_LISTED_TOOLKIT = Version("11.8")


def missing_folders(
    devices: Collection[Device], wheel: Path, environment: Environment, catalog: Catalog, at_hand: Sequence[Path]
) -> list[Path]:
    """The folders to add to those `at_hand`, so that the wheel in `environment` runs on these devices."""
    folders = []
    if not _hold(at_hand, "libcudart"):
        record = read_record(wheel)
        folders += _cuda_folders(environment, catalog, record.toolchain if record else {})
    if any(device.needs_tensorrt for device in devices) and not _hold(at_hand, "libnvinfer"):
        folders += _tensorrt_folders(environment, catalog, Wheel.at(wheel).version)
    return folders


def _hold(folders: Sequence[Path], library: str) -> bool:
    return any(any(folder.glob(f"{library}.so*")) for folder in folders)


def cuda_requirements(linked: set[str], built_with: Mapping[str, str]) -> list[str]:
    """The packages that hold the libraries with these sonames. `built_with` is a built wheel's toolchain."""
    cuda = _major(linked, "cudart") or _major(linked, "cublas")
    if not cuda:
        return []
    exact = Version(built_with.get("cuda", "0"))
    if exact >= FIRST_LISTED_TOOLKIT or cuda > LAST_SUFFIXED_CUDA:
        # Only this package knows which versions of the others belong together.
        parts = "cudart,nvrtc,cublas,cufft,curand"
        if _major(linked, "cupti"):
            parts += ",cupti"
        requirements = [f"cuda-toolkit[{parts}]=={cuda}.{exact.minor}.*"]
    else:
        requirements = [f"nvidia-{name}-cu{cuda}" for name in LIBRARIES]
    cudnn = built_with.get("cudnn") or _major(linked, "cudnn") or (8 if cuda == 11 else 9)
    return [*requirements, f"nvidia-cudnn-cu{cuda}=={cudnn}.*"]


def _major(linked: set[str], library: str) -> int | None:
    return max(
        (int(found[1]) for name in linked if (found := re.match(rf"lib{library}\.so\.(\d+)", name))), default=None
    )


def linked_libraries(environment: Environment) -> set[str]:
    """By their sonames, also on Windows."""
    if IS_WINDOWS:
        dlls = (_DLL.findall(path.read_bytes()) for path in environment.binaries("onnxruntime_providers_*.dll"))
        # CUDA 11's runtime is cudart64_110.dll.
        return {f"lib{name.decode()}.so.{int(major[:2])}" for found in dlls for name, major in found}
    linked = {name for path in environment.binaries("libonnxruntime_providers_*.so") for name in _linked(path)}
    # Old wheels had those links removed, and load the libraries from this script.
    for script in environment.binaries("_ld_preload.py"):
        linked.update(re.findall(r"lib\w+\.so[.\d]*", script.read_text("utf-8")))
    return linked


def _cuda_folders(environment: Environment, catalog: Catalog, built_with: Mapping[str, str]) -> list[Path]:
    """The folders for the loader's path. Wheels of one CUDA generation share them."""
    requirements = cuda_requirements(linked_libraries(environment), built_with)
    advice = "If this machine has them, add --cuda-libs system."
    return _installed(requirements, environment, catalog, advice) if requirements else []


def _tensorrt_folders(environment: Environment, catalog: Catalog, ort: Version) -> list[Path]:
    """Those of the TensorRT that this version was built with: the machine's, or else NVIDIA's Python package's."""
    if IS_WINDOWS:
        return []  # Its DLLs are found on the user's PATH.
    if folder := tensorrt.installed_folder(tensorrt.version_for(ort)):
        return [folder]
    linked = linked_libraries(environment)
    cuda = _major(linked, "cudart") or _major(linked, "cublas") or 11
    advice = tensorrt.how_to_install(ort, cuda)
    if requirement := tensorrt.requirement(ort, cuda):
        return _installed(["--no-deps", requirement], environment, catalog, advice)
    raise Unavailable(advice)


def _installed(requirements: list[str], environment: Environment, catalog: Catalog, advice: str) -> list[Path]:
    def fill(folder: Path) -> None:
        install(catalog, folder, "--python", environment.root, "--target", folder, *requirements, use_index=True)

    try:
        folder = catalog.cache.filled("cuda", fingerprint(requirements), fill, checked=True)
    except InstallFailed as error:
        raise Unavailable(f"cannot install {' '.join(requirements)}: {error} {advice}") from None
    return sorted({path.parent for path in folder.rglob("*.dll" if IS_WINDOWS else "lib*.so.*")})


def _linked(library: Path) -> list[str]:
    with library.open("rb") as file:
        try:
            segments = [each for each in ELFFile(file).iter_segments() if isinstance(each, DynamicSegment)]
            return [vars(tag)["needed"] for segment in segments for tag in segment.iter_tags("DT_NEEDED")]
        except ELFError:
            return []
