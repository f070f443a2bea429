"""Makes the sessions of an unchanged Python program report as `ort_harness/program/session_reports.py` describes.

Every timed process imports this, so it imports little that numpy has not, and the rest only when that is asked for.
"""


def install() -> None:
    """Call this once `onnxruntime` has been imported. It raises `OSError` if it cannot report at all."""
    from ..common.loaded import list_extensions
    from .reports import FOLDER, KEEP, TOLD, harmless

    with harmless:
        from . import calls, creation

        list_extensions(f"{FOLDER}/..")
        creation.install()
        calls.install()
        if "ORT_BISECT_SEAT" in TOLD:
            from . import turns

            turns.install()
        if "ORT_BISECT_PROFILE" in TOLD:
            from . import profiler

            profiler.install()
        if KEEP == "growth":
            from . import growth

            growth.install()
        elif KEEP:
            from . import keeping

            keeping.install()
