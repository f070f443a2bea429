"""Which CUDA, cuDNN and GCC can build which commits, for which GPUs."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ort_builds.errors import Unavailable


@dataclass(frozen=True)
class Cuda:
    version: str
    cudnn: str
    newest_gcc: int
    builds: str
    """The versions of ONNX Runtime that compile with it."""
    usual_for: str
    """The releases whose official wheels were built with it, or with one close to it."""
    architectures: tuple[int, int]
    driver: int
    also: str
    """The versions that a machine may have in its place."""
    installable: bool = True

    def supports(self, architecture: int) -> bool:
        oldest, newest = self.architectures
        return oldest <= architecture <= newest

    def __str__(self) -> str:
        return f"CUDA {self.version} with cuDNN {self.cudnn}"


# conda-forge has no nvcc 11. CUDA 12.5 breaks 1.17 and 1.18. cuDNN 9.11 and CUDA 13 dropped the V100.
CUDAS = (
    Cuda("11.4", "8", 11, "<1.19", "<1.19", (35, 86), 450, ">=11.4,<11.8", installable=False),
    Cuda("11.8", "8", 11, "<1.22", "<1.19", (35, 90), 450, "==11.8.*", installable=False),
    Cuda("12.1", "8.9", 12, "<1.22", "<1.19", (50, 90), 525, ">=12.0,<12.5"),
    Cuda("12.6", "9.10", 13, ">=1.19,<1.27", ">=1.19,<1.24", (50, 90), 525, ">=12.4,<12.8"),
    Cuda("12.8", "9.10", 14, ">=1.21", ">=1.19,<1.27", (50, 120), 525, ">=12.8,<13"),
    Cuda("13.0", "9.12", 15, ">=1.24", ">=1.27", (75, 121), 580, "==13.*"),
)


def fitting_cudas(versions: Sequence[Version], architectures: Sequence[int], driver: int | None) -> list[Cuda]:
    """Those that fit, with the usual ones for the newer end first. Raises `Unavailable` if there is none."""
    for_commits = [cuda for cuda in CUDAS if all(version in SpecifierSet(cuda.builds) for version in versions)]
    ends = " and ".join(dict.fromkeys(map(str, versions))) or "these commits"
    if not for_commits:
        raise Unavailable(f"no one CUDA builds both {ends}. Search between closer ends")
    for_gpu = [cuda for cuda in for_commits if all(map(cuda.supports, architectures))]
    if not for_gpu:
        low, high = min(c.architectures[0] for c in for_commits), max(c.architectures[1] for c in for_commits)
        raise Unavailable(
            f"no CUDA that builds {ends} supports GPU architecture {', '.join(map(str, architectures))}. "
            f"Use a GPU of architecture {low} to {high}"
        )
    installable = [cuda for cuda in for_gpu if cuda.installable]
    if driver is not None and all(driver < cuda.driver for cuda in for_gpu):
        least = min(cuda.driver for cuda in installable)
        raise Unavailable(f"builds of {ends} need NVIDIA driver {least} or newer, and this is {driver}. Update it")
    newest = max(versions, default=Version("99"))
    fitting = [cuda for cuda in for_gpu if driver is None or driver >= cuda.driver]
    return sorted(fitting, key=lambda cuda: newest not in SpecifierSet(cuda.usual_for))
