"""Makes the sessions of an unchanged Python program report as `ort_harness/program/session_reports.py` describes.

Every timed process imports this, so it imports little that numpy has not, and the rest only when that is asked for.
"""

import os
from importlib import import_module


def install() -> None:
    """Call this once `onnxruntime` has been imported."""
    from . import calls, creation

    creation.install()
    calls.install()
    if os.environ.get("ORT_BISECT_PROFILE"):
        from . import profiler

        profiler.install()
    if kept := os.environ.get("ORT_BISECT_KEEP"):
        import_module(f"{__name__}.{kept}").install()
