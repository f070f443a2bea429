"""What differs between Linux, Windows and macOS. The runner cannot import this, and has `runner/common/system`.

Code that calls one system's functions asks `sys.platform` itself, which is the only test that mypy follows.
"""

import sys

IS_LINUX, IS_WINDOWS = sys.platform == "linux", sys.platform == "win32"
NAME = {"win32": "Windows", "darwin": "macOS"}.get(sys.platform, "Linux")
