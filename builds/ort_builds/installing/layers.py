"""Packages are installed once, and every candidate's environment looks into them after its own ONNX Runtime."""

import os
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from ort_builds.index.catalog import Catalog
from ort_builds.installing.pythons import Python
from ort_builds.installing.uv import uv
from ort_common.devices import DEVICES
from ort_common.system import IS_WINDOWS
from ort_common.system.layout import SCRIPTS, SITE_PACKAGES, python_in

_OTHER_BUILDS = ("openvino", "training", "rocm", "silicon", "migraphx", "qnn", "azure")
NEVER_INSTALLED = {
    *(name for device in DEVICES.values() for name in (device.package, device.nightly_package)),
    *(f"onnxruntime-{name}" for name in _OTHER_BUILDS),
    # `pip freeze` lists these on Ubuntu and Windows, and no index has them for other systems.
    "pkg-resources",
    *(() if IS_WINDOWS else ("pywin32", "pywinpty")),
}
OVERRIDES = "\n".join(f"{name}; sys_platform == 'never'" for name in sorted(NEVER_INSTALLED))
"""For uv's `--overrides`: whoever asks for one of these, at whatever version, gets nothing."""


@dataclass(frozen=True)
class Layer:
    site_folders: tuple[Path, ...]
    scripts: Path
    cache_entry: Path | None = None
    """None for an environment of the user's."""

    @property
    def commands(self) -> list[str]:
        names = (path.name for path in self.scripts.glob("*") if path.is_file() and os.access(path, os.X_OK))
        return sorted(name for name in names if not name.startswith(("python", "activate")))


def cached_environment(catalog: Catalog, python: Python, name: str, install: Callable[[Path], None]) -> Path:
    """A virtual environment that `install` fills once. It is made again if one of its files has changed or gone."""

    def fill(root: Path) -> None:
        uv(catalog, "venv", "--no-project", "--python", python.path, root)
        install(root)

    return catalog.cache.filled("environments", name, fill, checked=True)


def cached_layer(catalog: Catalog, python: Python, name: str, install: Callable[[Path], None]) -> Layer:
    root = cached_environment(catalog, python, name, install)
    return Layer((_site_folder(root),), root / SCRIPTS, root)


def link_layers(root: Path, layers: Sequence[Layer]) -> None:
    """Give the environment at `root` the layers' packages, and commands such as `uvicorn`. The first layer wins."""
    folders = [str(folder) for layer in layers for folder in layer.site_folders]
    (_site_folder(root) / "_ort_bisect_layers.pth").write_text(
        "".join(f"import site; site.addsitedir({f!a})\n" for f in folders), "ascii"
    )
    for layer in layers:
        (_link_windows_commands if IS_WINDOWS else _link_commands)(root, layer)


def _link_commands(root: Path, layer: Layer) -> None:
    for script in (layer.scripts / name for name in layer.commands):
        if not (wrapper := root / SCRIPTS / script.name).exists():
            command = [python_in(root), script] if _is_python(script) else [script]
            wrapper.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n'))
            wrapper.chmod(0o755)


def _link_windows_commands(root: Path, layer: Layer) -> None:
    """A launcher holds the path of its Python, so each is made anew, as pip would. Other programs are copied."""
    from distlib.scripts import ScriptMaker, enquote_executable

    maker = ScriptMaker(None, str(root / SCRIPTS))
    maker.executable, maker.variants = enquote_executable(str(python_in(root))), {""}
    for package in distributions(path=list(map(str, layer.site_folders))):
        for command in package.entry_points.select(group="console_scripts"):
            if command.attr and not (root / SCRIPTS / f"{command.name}.exe").exists():
                maker.make(f"{command.name} = {command.module}:{command.attr}")
    for name in layer.commands:
        if not (root / SCRIPTS / name).exists():
            shutil.copy(layer.scripts / name, root / SCRIPTS)


def _is_python(script: Path) -> bool:
    """Whether Python runs it. Where Python's path is long or has a space, such a script starts as a shell's."""
    with script.open("rb") as file:
        first, second = file.readline(4096), file.readline(4096)
    return first.startswith(b"#!") and (b"python" in first or second.startswith(b"'''exec'"))


def _site_folder(root: Path) -> Path:
    return next(root.glob(SITE_PACKAGES))
