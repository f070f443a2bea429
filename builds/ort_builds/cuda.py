"""Installs the CUDA libraries that a wheel's providers link to."""

import re
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from ort_builds.cache import fingerprint
from ort_builds.catalog import Catalog
from ort_builds.environments import Environment
from ort_builds.errors import Unavailable
from ort_builds.installer import InstallFailed, uv

LIBRARIES = ("cuda-runtime", "cuda-nvrtc", "cublas", "cufft", "curand")
LAST_SUFFIXED_CUDA = 12


def cuda_requirements(linked: set[str], *, tensorrt: bool) -> list[str]:
    """The packages that hold the libraries with these sonames."""
    majors = {found[1]: int(found[2]) for name in linked if (found := re.match(r"lib(\w+)\.so\.(\d+)", name))}
    cuda = majors.get("cudart") or majors.get("cublas")
    if not cuda:
        return []
    if cuda <= LAST_SUFFIXED_CUDA:
        requirements = [f"nvidia-{name}-cu{cuda}" for name in LIBRARIES]
    else:
        # Without a suffix, only this package knows which versions of the others belong together.
        requirements = [f"cuda-toolkit[cudart,nvrtc,cublas,cufft,curand]=={cuda}.0.*"]
    requirements.append(f"nvidia-cudnn-cu{cuda}=={majors.get('cudnn', 8 if cuda == 11 else 9)}.*")
    if tensorrt and (major := majors.get("nvinfer")):
        requirements.append(f"tensorrt-cu{cuda}-libs=={major}.*" if major >= 10 else "nvidia-tensorrt==8.4.*")
    return requirements


def linked_libraries(environment: Environment) -> set[str]:
    linked = {name for path in environment.binaries("libonnxruntime_providers_*.so") for name in _linked(path)}
    # Old wheels had those links removed, and load the libraries from this script.
    for script in environment.binaries("_ld_preload.py"):
        linked.update(re.findall(r"lib\w+\.so[.\d]*", script.read_text()))
    return linked


def cuda_folders(environment: Environment, catalog: Catalog, *, tensorrt: bool) -> list[Path]:
    """The folders for the loader's path. Wheels of one CUDA generation share them."""
    requirements = cuda_requirements(linked_libraries(environment), tensorrt=tensorrt)
    if not requirements:
        return []

    def fill(folder: Path) -> None:
        uv(catalog, "pip", "install", "--python", environment.root, "--target", folder, *requirements, use_index=True)

    try:
        folder = catalog.cache.filled("cuda", fingerprint(requirements), fill)
    except InstallFailed as error:
        raise Unavailable(
            f"cannot install {' '.join(requirements)}: {error} If this machine has them, add --cuda-libs system."
        ) from None
    return sorted({path.parent for path in folder.rglob("lib*.so.*")})


def _linked(library: Path) -> list[str]:
    with library.open("rb") as file:
        try:
            segments = [each for each in ELFFile(file).iter_segments() if isinstance(each, DynamicSegment)]
            return [vars(tag)["needed"] for segment in segments for tag in segment.iter_tags("DT_NEEDED")]
        except ELFError:
            return []
