"""Builds a checkout through its own `tools/ci_build/build.py`.

Every build starts in an empty build folder, and ccache makes that cheap. An incremental build would trust file times:
ORT copies its Python files only when it relinks, `setup.py` keeps removed ones, and CMake keeps old defaults.
"""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from ort_builds.cache.entries import Cache, file_sha256, fingerprint
from ort_builds.errors import Unavailable, Untestable
from ort_builds.history.commands import GitFailed
from ort_builds.index.build_inputs import Inputs
from ort_builds.installing.conda import conda_prefix, virtual_environment
from ort_builds.source.flags import affordable_jobs, build_flags, known_flags
from ort_builds.source.lean.build import LeanBuild, NeedsFullBuild
from ort_builds.source.lean.stand_ins import watch_lookups
from ort_builds.source.recipe import Recipe, minor_version
from ort_builds.source.steps.build_log import diagnose
from ort_builds.source.steps.ninja import BuildFolder
from ort_builds.source.steps.shell import Shell, StepFailed
from ort_builds.source.tools.host import wrapper
from ort_builds.source.tools.toolchain import Toolchain
from ort_builds.source.tree.archives import HASH_MISMATCH, Archives
from ort_builds.source.tree.checkout import Checkout
from ort_builds.source.tree.mends import mend

SCRIPT = "tools/ci_build/build.py"
PACKAGING_SCRIPT = "tools/ci_build/github/linux/build_linux_python_package.sh"


@dataclass(frozen=True)
class Made:
    """What a build left in its checkout."""

    wheels: list[Path]
    libraries: list[Path]
    left_out: frozenset[str] = frozenset()
    inputs: Inputs | None = None
    runtime: Sequence[Path] = ()


@dataclass(frozen=True)
class BuiltInBuild:
    recipe: Recipe
    toolchain: Toolchain
    checkout: Checkout
    cache: Cache
    on_progress: Callable[[str], None]

    def run(self, shell: Shell) -> Made:
        source = self.checkout.source
        if not (source / SCRIPT).exists():
            raise Untestable(f"the commit has no {SCRIPT}. If this is not ONNX Runtime's layout, give --build-command")
        self._apply_patches()
        mend(source)
        if self.recipe.is_lean and self._compiles and not watch_lookups(source):
            raise NeedsFullBuild("its kernel registry is written in an unknown way")
        python, variables, ccache = self._install_tools()
        inside = [*wrapper(self.recipe.build_in), str(self.toolchain.python)] if self.recipe.build_in else []
        shell = replace(shell, inside=inside, variables=variables)
        known = self._known_flags(shell, python)
        jobs, mark = affordable_jobs(self.recipe.device), self._dependencies_mark()
        overridden = re.findall(r"FETCHCONTENT_SOURCE_DIR_(\w+)", " ".join(self.recipe.flags))
        archives = Archives(source, self.cache, frozenset(name.lower() for name in overridden))
        while True:
            archives.use_kept()
            build_dir = self._empty_build_dir(keep_dependencies=mark.exists())
            flags = build_flags(self.recipe, known, build_dir, jobs, variables, ccache, self._read(PACKAGING_SCRIPT))
            try:
                made = self._build(python, flags, BuildFolder(build_dir / "Release", source, shell), jobs)
            except StepFailed as failure:
                if jobs > 1 and diagnose(shell.log, failure.offset, failure.status, source).out_of_memory:
                    jobs //= 2
                    self.on_progress(f"out of memory; trying again with {jobs} jobs")
                elif not (HASH_MISMATCH in shell.log.read_text(errors="replace") and archives.remake_changed()):
                    raise
            else:
                mark.touch()
                return made
            finally:
                archives.keep_downloads(build_dir)

    def _build(self, python: Path, flags: list[str], folder: BuildFolder, jobs: int) -> Made:
        source, shell = folder.source, folder.shell
        shell.run([python, SCRIPT, "--update", *flags], source)
        statements, configured = folder.read() if (folder.path / "build.ninja").exists() else ([], [])
        built, left_out = configured, frozenset[str]()
        if self.recipe.is_lean and configured:
            lessons = self.cache.entry("ccache", f"unjoinable-{self.checkout.root.name}.json")
            lean = LeanBuild(folder, statements, configured, self.recipe, jobs, lessons)
            left_out, built = lean.prepare(), lean.edges
        try:
            shell.run([python, SCRIPT, "--build", *flags], source)
        except StepFailed as failure:
            diagnosis = diagnose(shell.log, failure.offset, failure.status, source)
            if built is not configured and not diagnosis.transient and diagnosis.is_about_linking:
                raise NeedsFullBuild(diagnosis.error) from None
            raise
        build_dir = folder.path.parent
        wheels = [*build_dir.glob("*/*.whl"), *build_dir.glob("*/dist/*.whl")]
        inputs = folder.inputs(configured, built) if configured else None
        if inputs and self.recipe.device.needs_cuda:
            inputs = replace(inputs, files=[*inputs.files, PACKAGING_SCRIPT])
        runtime = self.toolchain.cxx_runtime(self.cache) if self._compiles else []
        return Made(wheels, list(build_dir.glob("*/libonnxruntime.so*")), left_out, inputs, runtime)

    @property
    def _compiles(self) -> bool:
        return (self.checkout.source / "cmake" / "CMakeLists.txt").exists()

    def _known_flags(self, shell: Shell, python: Path) -> set[str]:
        with suppress(StepFailed):
            if known := known_flags(shell.output([python, SCRIPT, "--help"], self.checkout.source)):
                return known
        # One stray % in a description breaks argparse's help, and nothing else.
        text = self._read(SCRIPT) + self._read("tools/ci_build/build_args.py")
        return set(re.findall(r"""["'](--[\w-]+)["']""", text))

    def _apply_patches(self) -> None:
        copy = self.checkout.root / "applying.patch"
        apply = ["apply", *(f"--exclude={folder}/*" for folder in self.checkout.unread_folders)]
        for name, content in self.recipe.patches:
            copy.write_bytes(content)
            with suppress(GitFailed):
                self.checkout.git(*apply, "--reverse", "--check", str(copy))
                continue  # The commit already holds this change.
            try:
                self.checkout.git(*apply, str(copy))
            except GitFailed as error:
                raise Untestable(f"the patch {name} does not apply: {error}") from None

    def _install_tools(self) -> tuple[Path, dict[str, str], bool]:
        """The build's Python, its variables, and whether it has ccache. A commit without CMake compiles nothing."""
        host, compiles = self.toolchain.host, self._compiles
        variables = {"ORT_DISABLE_TELEMETRY": "1", "CMAKE_POLICY_VERSION_MINIMUM": "3.5"}
        if compiles:
            self.toolchain.check()
            variables |= self.toolchain.install(self.cache) | self.toolchain.compiler_flags()
        python = self.toolchain.build_python(self.cache)
        environment = virtual_environment(python, self._requirements(compiles), self.cache)
        folders = [str(environment / "bin"), host.path]
        if compiles:
            folders += map(str, self.toolchain.patch_folders(self.cache))
        ccache = bool(host.ccache)
        if compiles and not ccache:
            try:
                folders.append(str(conda_prefix(["ccache"], self.cache) / "bin"))
                ccache = True
            except Unavailable as error:
                self.on_progress(f"every build will compile everything: {error}")
        variables |= {
            "PATH": os.pathsep.join(folders),
            "CCACHE_DIR": str(self.cache.entry("ccache", "objects")),
            "CCACHE_MAXSIZE": "20G",
            "CCACHE_COMPILERCHECK": "content",
            # With no base folder: a hit from another checkout would name that one's files as its inputs.
            "CCACHE_DEPEND": "1",
            "CCACHE_INODECACHE": "1",
            # Files that were just checked out or generated look as if they were still being written.
            # The other two are what ccache asks for with precompiled headers.
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime,pch_defines,time_macros",
        }
        return environment / "bin" / "python", variables, ccache

    def _requirements(self, compiles: bool) -> list[str]:
        version = minor_version(self._read("VERSION_NUMBER"))
        # Upstream went over to numpy 2 on the way to 1.19. What is built with it runs with numpy 1 too.
        predates_numpy_2 = version and version < Version("1.20") and "NumPy 2" not in self._read("cmake/CMakeLists.txt")
        needs_numpy_1 = predates_numpy_2 and Version(self.toolchain.host.python) < Version("3.13")
        requirements = ["numpy<2" if needs_numpy_1 else "numpy", "packaging", "setuptools<80", "wheel<0.46"]
        if not compiles:
            return requirements
        # CMake 4 refuses old dependencies, and the last CMake 3 suits every commit that does not ask for more.
        least = re.search(r"(?i)cmake_minimum_required\(\s*VERSION\s+(\d+)", self._read("cmake/CMakeLists.txt"))
        return [*requirements, "ninja", "cmake" if least and int(least[1]) >= 4 else "cmake>=3.31,<4"]

    def _empty_build_dir(self, *, keep_dependencies: bool) -> Path:
        """Only downloaded dependencies stay, and only after a build that succeeded with the same ones."""
        build_dir = self.checkout.root / "build"
        for path in [*build_dir.glob("*"), *build_dir.glob("*/*")]:
            if keep_dependencies and (path.name == "_deps" or (path / "_deps").is_dir()):
                continue
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        build_dir.mkdir(exist_ok=True)
        return build_dir

    def _dependencies_mark(self) -> Path:
        cmake = self.checkout.source / "cmake"
        files = sorted([*cmake.glob("deps.txt"), *cmake.glob("external/*.cmake"), *cmake.glob("patches/**/*")])
        checksums = [file_sha256(file) for file in files if file.is_file()]
        key = self.recipe.kind(self.toolchain.identity())
        return self.checkout.root / "build" / f"dependencies-{fingerprint(key, checksums)}"

    def _read(self, path: str) -> str:
        file = self.checkout.source / path
        return file.read_text(errors="replace").strip() if file.exists() else ""
