"""Starts the hook through PYTHONPATH, in an environment that is not ours to change. Then runs the one that it hides."""

import os
import sys

__import__("ort_bisect_hook")
sys.path.remove(__file__.rpartition(os.sep)[0])
del sys.modules["sitecustomize"]
# Where there is no other, `site` expects this very ImportError.
__import__("sitecustomize")
