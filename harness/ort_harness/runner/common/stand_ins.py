"""Where the stand-in for a model's file lies. See `ort_harness/program/stand_ins.py`."""

import os
import sys
import zlib


def place_of(model: str, folder: str) -> str:
    path = os.path.realpath(model)
    if sys.platform != "win32":
        return folder + path
    # Two whole paths in a row could be too long for Windows.
    parent, _, name = path.rpartition("\\")
    return f"{folder}\\{zlib.crc32(os.fsencode(parent.lower())):08x}\\{name}"
