"""Checks what a search will need, before hours are spent."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

from ort_builds.cache.entries import Cache
from ort_builds.cluster import ClusterBuilder
from ort_builds.credentials import without_credentials
from ort_builds.errors import Unavailable
from ort_builds.history import Repository
from ort_builds.history.commands import run
from ort_builds.index.catalog import Catalog
from ort_builds.source import BuildSettings
from ort_builds.source.flags import affordable_jobs
from ort_builds.source.recipe import Recipe
from ort_builds.source.tools.choice import NO_BUILT_IN_BUILD, choose_toolchain
from ort_builds.source.tools.cuda import CudaToolchain
from ort_builds.source.tools.toolchain import Toolchain
from ort_common.devices import CPU
from ort_common.system import IS_LINUX
from ort_harness.process import gpu
from ort_profiles.nsys import HOW_TO_GET_NSYS, find_nsys
from ort_profiles.units import size

ROOM_FOR_BUILDS = 20 * 10**9

Status = Literal["ok", "note", "problem"]
_StatusAndText = tuple[Status, str]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    text: str


@dataclass(frozen=True)
class Doctor:
    cache: Cache
    settings: BuildSettings
    repo: str | None
    scheduler: str | None

    def checks(self) -> Iterator[Check]:
        questions: dict[str, Callable[[], _StatusAndText]] = {
            "cache": self._cache,
            "index": self._index,
            "gpu": self._gpu,
            "nsys": self._nsys,
            "git": lambda: ("ok", run(Path(os.sep), "--version").strip()),
            "repository": self._repository,
        }
        if IS_LINUX or self.settings.build_command:
            questions |= {"python": self._python, "compiler": self._compiler}
        else:
            questions["builds"] = lambda: ("note", f"{NO_BUILT_IN_BUILD}.")
        if IS_LINUX and not self.settings.build_command:
            questions |= {"build tools": self._build_tools, "cuda": self._cuda}
        if self.scheduler is not None:
            questions["cluster"] = self._cluster
        for name, ask in questions.items():
            try:
                yield Check(name, *ask())
            except (Unavailable, OSError) as error:
                yield Check(name, "problem", str(error))

    @cached_property
    def _recipe(self) -> Recipe:
        """Where there is no GPU it names no architecture, so that the rest can still be checked."""
        settings = self.settings if gpu.describe() else replace(self.settings, device=CPU)
        return replace(Recipe.of(settings), device=self.settings.device)

    @cached_property
    def _toolchain(self) -> Toolchain:
        return choose_toolchain(self._recipe, self.settings.python, self.cache)

    def _cache(self) -> _StatusAndText:
        TemporaryFile(dir=self.cache.entry("locks", "")).close()
        free = shutil.disk_usage(self.cache.root).free
        text = f"{self.cache.root}, {size(free)} free"
        if free < ROOM_FOR_BUILDS:
            return "note", f"{text}. Builds may need {size(ROOM_FOR_BUILDS)}: prune it, or set ORT_BISECT_CACHE."
        return "ok", text

    def _index(self) -> _StatusAndText:
        catalog = Catalog(self.cache, self.settings.device)
        releases = list(catalog.releases)
        if catalog.offline:
            return "note", f"cannot be used ({catalog.offline}). Releases must come from the cache or --wheels."
        if not releases:
            return "note", f"{without_credentials(catalog.config.index)} has no {catalog.package} for this machine."
        return "ok", f"{len(releases)} releases of {catalog.package}, {releases[0]} to {releases[-1]}"

    def _gpu(self) -> _StatusAndText:
        if found := gpu.describe():
            return "ok", f"{found['gpu']}, driver {found['driver']}"
        device = self.settings.device
        if device.needs_cuda:
            return "problem", f"no NVIDIA GPU for --device {device}. Check `nvidia-smi`, or give --device cpu."
        return "note", f"no NVIDIA GPU, so searches run with --device {device}."

    def _nsys(self) -> _StatusAndText:
        found = find_nsys()
        return ("ok", str(found)) if found else ("note", f"not found; GPU findings need it. {HOW_TO_GET_NSYS}")

    def _repository(self) -> _StatusAndText:
        if self.repo is None:
            return "note", "upstream is cloned when commits are needed. Give --repo to check it, or another, now."
        repo = Repository.open(self.repo, self.cache)
        return ("note", repo.stale) if repo.stale else ("ok", without_credentials(self.repo))

    def _python(self) -> _StatusAndText:
        return "ok", f"{self._toolchain.host.python} at {self._toolchain.python}"

    def _compiler(self) -> _StatusAndText:
        toolchain = self._toolchain
        if self.settings.build_command:
            return "ok", f"left to the build command; c++ is {toolchain.host.cxx or 'missing'}"
        if toolchain.gcc_package:
            return "note", f"GCC {toolchain.gcc_package} will be installed from conda-forge. Set CXX to use another."
        toolchain.check_compiler()
        return "ok", f"{toolchain.host.cxx}, {affordable_jobs(self.settings.device)} jobs at once"

    def _build_tools(self) -> _StatusAndText:
        ccache = self._toolchain.host.ccache or "conda-forge"
        return "ok", f"CMake and Ninja will come from the index, and ccache from {ccache}"

    def _cuda(self) -> _StatusAndText:
        if not self.settings.device.needs_cuda:
            return "ok", f"not needed for --device {self.settings.device}"
        toolchain = self._toolchain
        assert isinstance(toolchain, CudaToolchain)
        toolchain.check()
        if toolchain.cuda_package:
            return "note", f"{toolchain.cuda_package} will be installed from conda-forge."
        return "ok", f"{toolchain.host.cuda} at {toolchain.host.cuda_home}, with cuDNN {toolchain.host.cudnn}"

    def _cluster(self) -> _StatusAndText:
        if self.repo is None:
            return "note", "give --repo to check the workers."
        repo = Repository.open(self.repo, self.cache)
        with ClusterBuilder(self.scheduler or "", repo, self.settings, self.cache, lambda _: None) as builder:
            refusals = builder.refusals()
            return "note" if refusals else "ok", "; ".join([f"free workers: {builder.slots()}", *refusals])
