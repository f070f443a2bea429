"""Builds a checkout through its own `tools/ci_build/build.py`.

Every build starts in an empty build folder, and ccache makes that cheap. An incremental build would trust file times:
ORT copies its Python files only when it relinks, `setup.py` keeps removed ones, and CMake keeps old defaults.
"""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from ort_builds.cache import Cache, file_sha256, fingerprint
from ort_builds.errors import Unavailable, Untestable
from ort_builds.history.commands import GitFailed, run
from ort_builds.source import rot
from ort_builds.source.build_log import diagnose
from ort_builds.source.checkout import Checkout
from ort_builds.source.flags import affordable_jobs, build_flags, known_flags
from ort_builds.source.host import wrapper
from ort_builds.source.packages import conda_prefix, virtual_environment
from ort_builds.source.recipe import Recipe, minor_version
from ort_builds.source.shell import Shell, StepFailed
from ort_builds.source.toolchain import Toolchain, gcc_major, newest_gcc

SCRIPT = "tools/ci_build/build.py"


@dataclass(frozen=True)
class BuiltInBuild:
    recipe: Recipe
    toolchain: Toolchain
    checkout: Checkout
    cache: Cache
    on_progress: Callable[[str], None]

    def run(self, shell: Shell) -> tuple[list[Path], list[Path]]:
        """The wheels and the shared libraries that it made."""
        source = self.checkout.source
        if not (source / SCRIPT).exists():
            raise Untestable(f"the commit has no {SCRIPT}. If this is not ONNX Runtime's layout, give --build-command")
        self._apply_patches()
        # The commit id would go into a header that most files include.
        rot.replace_in(source / "cmake" / "onnxruntime_config.h.in", "@ORT_(BUILD_INFO|GIT_COMMIT)@", "ort-bisect")
        python, variables, ccache = self._install_tools()
        inside = [*wrapper(self.recipe.build_in), str(self.toolchain.python)] if self.recipe.build_in else []
        shell = replace(shell, inside=inside, variables=variables)
        known = self._known_flags(shell, python)
        jobs = affordable_jobs(self.recipe.device)
        while True:
            rot.use_remade_archives(source, self.cache)
            build_dir = self._empty_build_dir()
            try:
                shell.run(
                    [python, SCRIPT, *build_flags(self.recipe, known, build_dir, jobs, variables, ccache)], source
                )
                break
            except StepFailed as failure:
                if jobs > 1 and diagnose(shell.log, failure.offset, failure.status).out_of_memory:
                    jobs //= 2
                    self.on_progress(f"out of memory; trying again with {jobs} jobs")
                elif not self._mend_archives(shell.log):
                    raise
        self._dependencies_mark().touch()
        wheels = [wheel for wheel in build_dir.rglob("*.whl") if "_deps" not in wheel.relative_to(build_dir).parts]
        return wheels, list(build_dir.glob("*/libonnxruntime.so*"))

    def _known_flags(self, shell: Shell, python: Path) -> set[str]:
        with suppress(StepFailed):
            if known := known_flags(shell.output([python, SCRIPT, "--help"], self.checkout.source)):
                return known
        # One stray % in a description breaks argparse's help, and nothing else.
        text = self._read(SCRIPT) + self._read("tools/ci_build/build_args.py")
        return set(re.findall(r"""["'](--[\w-]+)["']""", text))

    def _apply_patches(self) -> None:
        copy = self.checkout.root / "applying.patch"
        for name, content in self.recipe.patches:
            copy.write_bytes(content)
            with suppress(GitFailed):
                run(self.checkout.source, "apply", "--reverse", "--check", str(copy))
                continue  # The commit already holds this change.
            try:
                run(self.checkout.source, "apply", str(copy))
            except GitFailed as error:
                raise Untestable(f"the patch {name} does not apply: {error}") from None

    def _install_tools(self) -> tuple[Path, dict[str, str], bool]:
        """The build's Python, its variables, and whether it has ccache. A commit without CMake compiles nothing."""
        host = self.toolchain.host
        compiles = (self.checkout.source / "cmake" / "CMakeLists.txt").exists()
        variables = {"ORT_DISABLE_TELEMETRY": "1", "CMAKE_POLICY_VERSION_MINIMUM": "3.5"}
        if compiles:
            self.toolchain.check(self.recipe)
            variables |= self.toolchain.install(self.cache)
        if not self.toolchain.gcc_package and (gcc_major(host.cxx) or 0) > newest_gcc(self.recipe):
            variables["CXXFLAGS"] = f"{host.variables.get('CXXFLAGS', '')} -include cstdint".strip()
        environment = virtual_environment(self.toolchain.python, self._requirements(compiles), self.cache)
        folders = [str(environment / "bin"), host.path]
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
            "CCACHE_BASEDIR": str(self.checkout.root),
            "CCACHE_COMPILERCHECK": "content",
            # Files that were just checked out or generated look as if they were still being written.
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        }
        return environment / "bin" / "python", variables, ccache

    def _requirements(self, compiles: bool) -> list[str]:
        version = minor_version(self._read("VERSION_NUMBER"))
        old = version and version < Version("1.20") and Version(self.toolchain.host.python) < Version("3.13")
        requirements = ["numpy<2" if old else "numpy", "packaging", "setuptools<80", "wheel<0.46"]
        if not compiles:
            return requirements
        # CMake 4 refuses old dependencies, and the last CMake 3 suits every commit that does not ask for more.
        least = re.search(r"(?i)cmake_minimum_required\(\s*VERSION\s+(\d+)", self._read("cmake/CMakeLists.txt"))
        return [*requirements, "ninja", "cmake" if least and int(least[1]) >= 4 else "cmake>=3.31,<4"]

    def _empty_build_dir(self) -> Path:
        """Only downloaded dependencies stay, and only after a build that succeeded with the same ones."""
        build_dir = self.checkout.root / "build"
        keep = self._dependencies_mark().exists()
        for path in [*build_dir.glob("*"), *build_dir.glob("*/*")]:
            if keep and (path.name == "_deps" or (path / "_deps").is_dir()):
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
        key = self.recipe.key(self.toolchain.identity(self.recipe.device))
        return self.checkout.root / "build" / f"dependencies-{fingerprint(key, checksums)}"

    def _mend_archives(self, log: Path) -> bool:
        with log.open(errors="replace") as lines:
            mismatch = any(rot.HASH_MISMATCH in line for line in lines)
        return mismatch and rot.remake_archives(self.checkout.source, self.cache)

    def _read(self, path: str) -> str:
        file = self.checkout.source / path
        return file.read_text(errors="replace").strip() if file.exists() else ""
