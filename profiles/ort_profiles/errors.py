"""Failures that a user can act on. Each message names the cause and the next step."""


class BadData(Exception):
    """A file, query or name that the user gave cannot be used."""


class StoreUnavailable(Exception):
    """The store, or a tool that an import needs, cannot be used on this machine."""
