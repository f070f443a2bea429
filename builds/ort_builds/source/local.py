"""Builds one commit at a time, on this machine."""

from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Self

from ort_builds.cache.entries import Cache
from ort_builds.history import Repository
from ort_builds.source.build_cache import BuildCache
from ort_builds.source.build_commit import CommitBuild
from ort_builds.source.builder import BuildOutcome, BuildSettings
from ort_builds.source.estimate import seconds_for
from ort_builds.source.recipe import Recipe, operator_option
from ort_builds.source.tools.choice import choose_toolchain
from ort_builds.source.tools.toolchain import Toolchain


class LocalBuilder:
    def __init__(
        self, repo: Repository, settings: BuildSettings, cache: Cache, on_progress: Callable[[str], None]
    ) -> None:
        self._repo = repo
        self._python = settings.python
        self._recipe = Recipe.of(settings)
        self._cache = cache
        self._on_progress = on_progress
        self._started: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._started.clear()

    def kind(self) -> str:
        return self._builds.kind

    def options(self, kernels: Collection[str]) -> list[str]:
        return [*self._recipe.options(self._toolchain.host.python), *operator_option(self._recipe.operators, kernels)]

    def slots(self) -> int:
        return 1

    def cached(self, commit_id: str) -> BuildOutcome | None:
        return self._builds.find(commit_id, self._recipe.operators)

    def require(self, kernels: Collection[str]) -> None:
        self._recipe = self._recipe.requiring(kernels)

    def libraries(self) -> list[Path]:
        return self._toolchain.libraries(self._cache)

    def estimate_seconds(self, builds: int) -> float | None:
        return seconds_for(builds, self._recipe, self._builds)

    def start(self, commit_id: str) -> None:
        if commit_id not in self._started:
            self._started.append(commit_id)

    def running(self) -> set[str]:
        return set(self._started)

    def cancel(self, commit_id: str) -> None:
        self._started = [started for started in self._started if started != commit_id]

    def wait(self) -> list[BuildOutcome]:
        if not self._started:
            return []
        commit_id = self._started.pop(0)
        with self._cache.lock(self._builds.folder(commit_id)):
            outcome = self.cached(commit_id)
            if not outcome:
                build = CommitBuild(self._repo, self._recipe, self._toolchain, self._on_progress)
                outcome = build.run(commit_id, self._builds.empty_folder(commit_id))
                self._builds.add(outcome)
        self._builds.check_recipe()
        return [outcome]

    @cached_property
    def _toolchain(self) -> Toolchain:
        return choose_toolchain(self._recipe, self._python, self._cache)

    @cached_property
    def _builds(self) -> BuildCache:
        return BuildCache(self._cache, self._recipe.kind(self._toolchain.identity()))
