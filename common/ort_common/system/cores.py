"""The processor, and how busy it is."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import psutil

if sys.platform == "win32":
    import winreg

    from ort_common.system import windows


def usable_cores() -> list[int]:
    """The numbers of those that this process may run on."""
    if sys.platform == "darwin":
        return list(range(os.cpu_count() or 1))
    return psutil.Process().cpu_affinity()


def processor_name() -> str:
    if sys.platform == "win32":
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0") as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    elif sys.platform == "darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    else:
        model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text("utf-8"), re.MULTILINE)
        # Arm names no model there, and under an emulator the model is the host's.
        return model[1] if model and architecture() == "x86_64" else platform.machine()


def architecture() -> str:
    """In Linux's words: `x86_64` or `aarch64`."""
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower(), platform.machine())


def system_version() -> str:
    if sys.platform == "win32":
        return f"Windows {platform.version()}"
    if sys.platform == "darwin":
        return f"macOS {platform.mac_ver()[0]}"
    return f"{platform.system()} {platform.release().partition('-')[0]}, {' '.join(platform.libc_ver())}"


def busy_seconds(cores: list[int]) -> float:
    """How long these cores have worked, from an arbitrary start."""
    every = psutil.cpu_times(percpu=True)
    # Inside a container the cores may be numbered afresh.
    own = [every[core] for core in cores] if cores[-1] < len(every) else every
    return float(sum(getattr(each, kind, 0) for each in own for kind in ("user", "nice", "system", "steal")))


def own_seconds() -> float:
    """The CPU time of this process and of its children that have ended."""
    if sys.platform == "win32":
        return sum(os.times()[:2]) + windows.Job.ended_cpu_seconds
    return sum(os.times()[:4])
