"""Failures that a user can act on. Each message names the cause and the next step."""


class BadWorkload(Exception):
    """The workload file, or a file that it names, cannot be used."""
