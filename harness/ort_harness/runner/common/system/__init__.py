"""How the runner reaches the system. `native` is the module for this one: each has the functions that `linux` has."""

import sys

from .unmocked import append_to_file, read_file, real

if sys.platform == "win32":
    from . import windows as native
elif sys.platform == "darwin":
    from . import macos as native
else:
    from . import linux as native

__all__ = ["append_to_file", "native", "read_file", "real"]
