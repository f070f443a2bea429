"""Makes the sessions of an unchanged Python program report as `ort_harness/program/session_reports.py` describes.

Every timed process imports this, so it imports little that numpy has not, and the rest only when that is asked for.
"""

import os


def install() -> None:
    """Call this once `onnxruntime` has been imported."""
    from . import calls, creation
    from .reports import KEEP

    creation.install()
    calls.install()
    if os.environ.get("ORT_BISECT_PROFILE"):
        from . import profiler

        profiler.install()
    if KEEP == "growth":
        from . import growth

        growth.install()
    elif KEEP:
        from . import keeping

        keeping.install()
