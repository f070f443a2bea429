"""Runs Python as on another system, with ort-bisect installed there from its wheel.

    emulate.py windows -m pytest     Windows' Python and wheels, under Wine
    emulate.py arm -m pytest         Arm Linux's Python and wheels, under QEMU

The first run sets the system up in .systems_cache. Both need Debian or Ubuntu on x86-64.
"""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import rattler
from uv import find_uv_bin

PROJECT = Path(__file__).resolve().parents[2]
CACHE = PROJECT / ".systems_cache"
PYTHON = "3.11"


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, **options)


def require(path, packages):
    if not (shutil.which(path) or Path(path).exists()):
        sys.exit(f"{path} is missing. Install it with: sudo apt-get install {packages}")


def once(folder, fill):
    """A folder that `fill` makes. One that was left half made is made again."""
    done = folder.with_suffix(".done")
    if not done.exists():
        print(f"Setting up {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        fill(folder)
        done.touch()
    return folder


def conda_prefix(folder, platform, specs, virtual_packages):
    async def install():
        virtual = [
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
            for name, version in virtual_packages.items()
        ]
        records = await rattler.solve(["conda-forge"], specs, platforms=[platform, "noarch"], virtual_packages=virtual)
        await rattler.install(records, folder, platform=rattler.Platform(platform), show_progress=False)

    return once(folder, lambda _: asyncio.run(install()))


def built_wheel():
    run(find_uv_bin(), "build", "--quiet", "--wheel", "--clear", "--out-dir", CACHE / "wheel", PROJECT)
    return next((CACHE / "wheel").glob("*.whl"))


def uv_for(platform, folder):
    options = ["--quiet", "--target", folder, "--python-platform", platform]
    return once(folder, lambda _: run(find_uv_bin(), "pip", "install", *options, "uv"))


def install_product(uv, python, environment):
    """By that system's own uv. `uv` is the command line that starts it."""
    if not (environment / "pyvenv.cfg").exists():
        run(*uv, "venv", "--quiet", "--python", python, environment)
    requirement = f"ort-bisect[test] @ ./{built_wheel().relative_to(PROJECT)}"
    run(
        *uv,
        "pip",
        "install",
        "--quiet",
        "--python",
        environment,
        "--reinstall-package=ort-bisect",
        requirement,
        cwd=PROJECT,
    )


def unpack_wine(folder):
    """Debian 13's, since Debian 12's is too old for uv."""
    require("mmdebstrap", "mmdebstrap")
    archive = folder.with_suffix(".tar")
    run("mmdebstrap", "--variant=essential", "--include=wine,wine64", "trixie", archive)
    folder.mkdir()
    run("tar", "--extract", "--file", archive, "--directory", folder, "./usr", "./etc/ld.so.cache")
    archive.unlink()


def windows():
    """The command line that starts its Python. Within it, Wine's files stand in for /usr."""
    home = CACHE / "windows"
    root = once(home / "wine", unpack_wine)
    python = conda_prefix(home / "python", "win-64", [f"python={PYTHON}", "vc14_runtime", "ucrt"], {"__win": "10"})
    os.environ.update(WINEPREFIX=str(home / "drives"), WINEDEBUG="-all", LC_ALL="C.UTF-8")
    os.environ["WINEDLLOVERRIDES"] = "mscoree,mshtml="  # Or it would download Mono and Gecko.
    os.environ.setdefault("XDG_RUNTIME_DIR", str(home))
    mount = 'mount --bind "$0/etc/ld.so.cache" /etc/ld.so.cache && mount --bind "$0/usr" /usr && exec "$@"'
    as_root = ["--map-root-user"] if os.geteuid() else []
    wine = ["unshare", *as_root, "--mount", "sh", "-c", mount, root, "/usr/lib/wine/wine64"]
    once(home / "drives", lambda _: run(*wine, "winecfg", "-v", "win10"))
    uv = next(uv_for("windows", home / "uv").rglob("uv.exe"))
    install_product([*wine, uv], python / "python.exe", home / "venv")
    return [*wine, home / "venv" / "Scripts" / "python.exe"]


if __name__ == "__main__":
    system, *arguments = sys.argv[1:]
    sys.exit(subprocess.run([*{"windows": windows}[system](), *arguments]).returncode)
