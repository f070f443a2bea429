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
WINDOWS_PYTHONS = ("3.8", "3.10", PYTHON, "3.12")
QEMU, ARM_LIBRARIES = "/usr/bin/qemu-aarch64-static", "/usr/aarch64-linux-gnu"
HANDLERS = "/proc/sys/fs/binfmt_misc"
ARM_MACHINE = r"\xb7\x00\x01\x00\x00\x00"
"""From byte 18 of an ELF file: the machine, and the version of the format."""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, **options)


def require(path, packages):
    if not (shutil.which(path) or Path(path).exists()):
        sys.exit(f"{path} is missing. Install it with: sudo apt-get install {packages}")


def once(folder, fill):
    """A folder that `fill` makes. One that was left half made is made again."""
    done = folder.with_name(f"{folder.name}.done")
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
    os.environ.update(WINEPREFIX=str(home / "drives"), WINEDEBUG="-all", LC_ALL="C.UTF-8")
    # No download of Mono or Gecko, no debugger after a crash, and Microsoft's own C library, which numpy 2 needs.
    os.environ["WINEDLLOVERRIDES"] = "mscoree,mshtml,winedbg.exe=;ucrtbase=n,b"
    os.environ.setdefault("XDG_RUNTIME_DIR", str(home))
    mount = 'mount --bind "$0/etc/ld.so.cache" /etc/ld.so.cache && mount --bind "$0/usr" /usr && exec "$@"'
    as_root = ["--map-root-user"] if os.geteuid() else []
    wine = ["unshare", *as_root, "--mount", "sh", "-c", mount, root, "/usr/lib/wine/wine64"]
    once(home / "drives", lambda _: run(*wine, "winecfg", "-v", "win10"))
    # Wine's check of certificates can fail for conda-forge, so these are registered as python.org's installer would.
    for version in WINDOWS_PYTHONS:
        specs = [f"python={version}", "vc14_runtime", "ucrt"]
        folder = conda_prefix(home / f"python{version}", "win-64", specs, {"__win": "10"})
        key = rf"HKCU\Software\Python\PythonCore\{version}\InstallPath"
        run(*wine, "reg", "add", key, "/f", "/ve", "/d", f"Z:{folder}", stdout=subprocess.DEVNULL)
    uv = next(uv_for("windows", home / "uv").rglob("uv.exe"))
    install_product([*wine, uv], home / f"python{PYTHON}" / "python.exe", home / "venv")
    return [*wine, home / "venv" / "Scripts" / "python.exe"]


def arm():
    """The command line that starts its Python. Within it, Linux hands each Arm program to QEMU."""
    require(QEMU, "qemu-user-static")
    require(f"{ARM_LIBRARIES}/lib/libstdc++.so.6", "libstdc++6-arm64-cross")
    home = CACHE / "arm"
    virtual = {"__linux": "5", "__unix": "0", "__glibc": "2.36"}
    python = conda_prefix(home / "python", "linux-aarch64", [f"python={PYTHON}"], virtual)
    os.environ.update(QEMU_LD_PREFIX=ARM_LIBRARIES, QEMU_CPU="neoverse-n1")
    # From Linux 6.7, a user namespace has its own list of such handlers, so the machine's is left alone.
    register = f'mount -t binfmt_misc none {HANDLERS} && printf %s "$0" > {HANDLERS}/register && exec "$@"'
    qemu = ["unshare", "--map-root-user", "--mount", "sh", "-c", register, f":arm:M:18:{ARM_MACHINE}::{QEMU}:F"]
    uv = uv_for("aarch64-manylinux_2_28", home / "uv") / "bin" / "uv"
    install_product([*qemu, uv], python / "bin" / "python", home / "venv")
    return [*qemu, home / "venv" / "bin" / "python"]


if __name__ == "__main__":
    system, *arguments = sys.argv[1:]
    sys.exit(subprocess.run([*{"windows": windows, "arm": arm}[system](), *arguments]).returncode)
