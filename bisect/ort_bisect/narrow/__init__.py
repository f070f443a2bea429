"""Narrows a change over releases, then prebuilt wheels, then commits. One that has a `stop` passes through."""
