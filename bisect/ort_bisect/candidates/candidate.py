"""A release, a wheel file or a commit, and what it takes to run one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from packaging.version import Version

from ort_builds.history import Commit
from ort_builds.index.catalog import Catalog, wheel_for
from ort_builds.index.wheels import PythonVersion, Wheel
from ort_builds.user_packages.installed_ort import is_installed_copy
from ort_common.devices import Device

CHEAPEST, FULL = "", "full"


@dataclass(frozen=True)
class Candidate:
    name: str
    """A release without the `v`, a wheel's file name, or a full commit id."""
    kind: str
    version: Version | None = field(default=None, compare=False)
    wheels: tuple[Wheel, ...] = ()
    commit: Commit | None = None
    built_for: tuple[str, ...] = ()
    """The versions that choose a commit's compiler and CUDA. Only commits that agree here are built alike."""
    compiled_like: "Candidate | None" = None
    """The release or wheel whose compiler and assertions a commit is built with."""
    way: str = CHEAPEST
    """How a commit is built: lean where that can be, `FULL`, or else the kind of its build in `--wheels`."""

    @classmethod
    def of_release(cls, version: Version, catalog: Catalog) -> "Candidate":
        return cls(str(version), "release", version, tuple(catalog.nameable_releases[version]))

    @classmethod
    def of_wheel(cls, wheel: Wheel) -> "Candidate":
        return cls(wheel.filename, "wheel", wheel.version, (wheel,))

    @classmethod
    def of_commit(cls, commit: Commit, version: Version | None = None) -> "Candidate":
        return cls(commit.id, "commit", version, commit=commit)

    def built_to_suit(self, ends: Sequence["Candidate"], way: str = CHEAPEST) -> "Candidate":
        versions = tuple(str(end.version) for end in ends if end.version)
        like = ends[-1].compiled_like if ends[-1].commit else ends[-1]
        return replace(self, built_for=versions, compiled_like=like, way=way) if self.commit else self

    def __str__(self) -> str:
        if is_installed_copy(self.name):
            return str(self.version)
        return self.name[:10] if self.commit else self.name


@dataclass(frozen=True)
class Needs:
    """What an environment must offer beside ONNX Runtime's Python package."""

    packages: tuple[str, ...] = ()
    runs_user_code: bool = False
    offers_library: bool = False
    """Whether `libonnxruntime` goes on the loader's path, where there is one."""
    models: tuple[str, ...] = ()
    """Those whose kernels a build must hold. Without any, nobody knows which are run."""
    times_loading: bool = False
    devices: frozenset[Device] = frozenset()
    """Those that the workload names itself, whatever `--device` is."""


@dataclass(frozen=True)
class Target:
    """One environment to be made."""

    candidate: Candidate
    python: PythonVersion
    needs: Needs = field(default_factory=Needs)

    @property
    def wheel(self) -> Wheel | None:
        return wheel_for(self.candidate.wheels, self.python)
