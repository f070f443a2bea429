"""Turns one commit into a wheel on this machine. Local builds and Dask workers both come here."""

import shutil
import time
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ort_builds.cache import machine_lock
from ort_builds.errors import Unavailable, Untestable
from ort_builds.history import Repository
from ort_builds.history.commands import GitFailed
from ort_builds.index.build_record import BuildRecord, stamp
from ort_builds.index.private_options import shareable
from ort_builds.source.builder import BuildOutcome
from ort_builds.source.built_in import BuiltInBuild, Made
from ort_builds.source.lean.build import NeedsFullBuild
from ort_builds.source.recipe import Recipe
from ort_builds.source.steps import build_log
from ort_builds.source.steps.shell import Shell, StepFailed
from ort_builds.source.tools.toolchain import Toolchain
from ort_builds.source.tree.checkout import Checkout, free_checkout
from ort_common.system.shell import through_shell

FULL_DISK_BYTES = 10 * 2**20


@dataclass(frozen=True)
class CommitBuild:
    repo: Repository
    recipe: Recipe
    toolchain: Toolchain
    on_progress: Callable[[str], None]
    watch: Callable[[], None] = lambda: None
    """Called often. If it raises, the build is killed."""

    def run(self, commit_id: str, folder: Path) -> BuildOutcome:
        """Leave the wheel and the log in `folder`, which is empty."""
        cache = self.repo.cache
        outcome = BuildOutcome(commit_id, log=folder / "build.log")
        shell = Shell(cache, folder / "build.log", self._watcher(commit_id, folder / "build.log"))
        shell.log.touch()
        waiting = f"{commit_id[:10]} waits for timing on this machine to end"
        with (
            machine_lock.building(lambda: self.on_progress(waiting)),
            free_checkout(self.repo, self.recipe, cache) as checkout,
        ):
            self.watch()
            self.on_progress(f"building {commit_id[:10]}")
            started = time.monotonic()
            try:
                unfetched = checkout.switch(self.repo, commit_id)
                made = self._make(commit_id, checkout, shell)
                wheel = Path(shutil.copy(_the_wheel(made.wheels), folder))
                record = shareable(self._record(commit_id, made))
                stamp(wheel, record, next(iter(made.libraries), None), made.runtime)
                outcome = replace(outcome, wheel=wheel, record=record)
            except StepFailed as failure:
                diagnosis = build_log.diagnose(shell.log, failure.offset, failure.status, checkout.source)
                error = "; ".join([diagnosis.error, *unfetched[:1]])
                outcome = replace(outcome, error=error, transient=diagnosis.transient or bool(unfetched))
            except NeedsFullBuild as error:
                outcome = replace(outcome, error=f"it cannot be built lean: {error}", needs_full_build=True)
            except Untestable as error:
                outcome = replace(outcome, error=str(error))
            except GitFailed as error:
                outcome = replace(outcome, error=f"cannot fetch its source: {error}", transient=True)
            finally:
                build_log.remove_credentials(shell.log)
        if outcome.error and shutil.disk_usage(folder).free < FULL_DISK_BYTES:
            raise Unavailable(f"the disk of {cache.root} is full. Run `ort-bisect cache prune`, or make room.")
        return replace(outcome, seconds=time.monotonic() - started)

    def _record(self, commit_id: str, made: Made) -> BuildRecord:
        recipe, toolchain = self.recipe, self.toolchain.identity()
        return BuildRecord(
            commit_id,
            recipe.kind(toolchain),
            recipe.device.name,
            toolchain,
            recipe.options(toolchain["python"]),
            None if recipe.operators is None else sorted(recipe.operators),
            made.left_out,
            made.inputs,
        )

    def _make(self, commit_id: str, checkout: Checkout, shell: Shell) -> Made:
        if not self.recipe.build_command:
            return BuiltInBuild(self.recipe, self.toolchain, checkout, self.repo.cache, self.on_progress).run(shell)
        wheel_dir = checkout.root / "wheel"
        if wheel_dir.exists():
            shutil.rmtree(wheel_dir)
        wheel_dir.mkdir()
        variables = {
            "ORT_BISECT_PYTHON": str(self.toolchain.python),
            "ORT_BISECT_WHEEL_DIR": str(wheel_dir),
            "ORT_BISECT_COMMIT": commit_id,
            "ORT_BISECT_DEVICE": self.recipe.device.name,
        }
        command = through_shell(self.recipe.build_command)
        replace(shell, variables=variables).run(command, checkout.source, logged_as="(the build command)")
        return Made(list(wheel_dir.glob("*.whl")), list(wheel_dir.glob("libonnxruntime.so*")))

    def _watcher(self, commit_id: str, log: Path) -> Callable[[], None]:
        told = 0

        def watch() -> None:
            nonlocal told
            self.watch()
            percent = int((build_log.progress(log) or 0) * 10) * 10
            if percent > told:
                told = percent
                self.on_progress(f"building {commit_id[:10]}: {percent}%")

        return watch


def _the_wheel(wheels: list[Path]) -> Path:
    if len(wheels) != 1:
        raise Untestable(f"the build left {len(wheels)} wheels, not one (a build command's go in ORT_BISECT_WHEEL_DIR)")
    try:
        with zipfile.ZipFile(wheels[0]) as archive:
            if archive.testzip() is None:
                return wheels[0]
    except (zipfile.BadZipFile, zlib.error, EOFError, FileNotFoundError, IsADirectoryError):
        pass
    raise Untestable(f"the build left a damaged wheel, {wheels[0].name}")
