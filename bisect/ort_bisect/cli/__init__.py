"""The command line. Commands import the library only when they run, so that `--help` answers at once."""

from ort_bisect.cli.app import main

__all__ = ["main"]
