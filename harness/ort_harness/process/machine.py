"""Describes this machine in words that are safe to share."""

import hashlib
import os
import platform
import re
from pathlib import Path

import psutil

from ort_harness.process import gpu


def describe_machine() -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    details = {
        "os": f"{platform.system()} {platform.release().partition('-')[0]}, {' '.join(platform.libc_ver())}",
        "cpu": model[1] if model else platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        **gpu.describe(),
    }
    # Six digits tell a few machines apart, and fit too many host names to give one away.
    return {"id": hashlib.sha256(f"{platform.node()}{details}".encode()).hexdigest()[:6], **details}
