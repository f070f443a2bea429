"""Describes this machine in words that are safe to share."""

import hashlib
import platform

import psutil

from ort_common.system import cores
from ort_harness.process import gpu


def describe_machine() -> dict[str, str]:
    details = {
        "os": cores.system_version(),
        "cpu": cores.processor_name(),
        "cores": str(len(cores.usable_cores())),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        **gpu.describe(),
    }
    # Six digits tell a few machines apart, and fit too many host names to give one away.
    return {"id": hashlib.sha256(f"{platform.node()}{details}".encode()).hexdigest()[:6], **details}
