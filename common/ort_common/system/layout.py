"""Where an environment keeps its files, and what libraries are called."""

import sys
from pathlib import Path

from ort_common.system import IS_WINDOWS

if sys.platform == "win32":
    import winreg
    from contextlib import suppress

SCRIPTS = "Scripts" if IS_WINDOWS else "bin"
SITE_PACKAGES = "Lib/site-packages" if IS_WINDOWS else "lib/python*/site-packages"
ORT_BINARIES = f"{SITE_PACKAGES}/onnxruntime/capi"
ORT_EXTENSION = f"onnxruntime_pybind11_state*{'.pyd' if IS_WINDOWS else '.so'}"
"""These three are patterns for `glob`."""
LIBRARY_PATH = {"win32": "PATH", "darwin": "DYLD_LIBRARY_PATH"}.get(sys.platform, "LD_LIBRARY_PATH")
"""The variable that lists the folders in which libraries are sought."""


def python_in(root: Path, version: str = "") -> Path:
    """The interpreter of a virtual environment, a conda environment or an installation, such as that of `3.11`."""
    if not IS_WINDOWS:
        return root / "bin" / f"python{version}"
    return (root / SCRIPTS if (root / "pyvenv.cfg").exists() else root) / "python.exe"


def registered_pythons(version: str) -> list[Path]:
    """The installations of a version, such as `3.11`, that Windows' registry lists (PEP 514)."""
    found: list[Path] = []
    if sys.platform == "win32":
        for hive in (winreg.HKEY_CURRENT_USER, winreg.HKEY_LOCAL_MACHINE):
            with suppress(OSError):
                found.append(Path(winreg.QueryValue(hive, rf"Software\Python\PythonCore\{version}\InstallPath")))
    return found


def library_name(stem: str) -> str:
    return {"win32": f"{stem}.dll", "darwin": f"lib{stem}.dylib"}.get(sys.platform, f"lib{stem}.so")
