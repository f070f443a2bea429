"""Failures that a user can act on. Each message names the cause and the next step."""


class BadCandidate(Exception):
    """The user named a release, wheel, revision, repository or Python that cannot be meant."""


class Unavailable(Exception):
    """This machine lacks something that is needed: an index, a repository, a toolchain."""


class Untestable(Exception):
    """One candidate cannot be built or installed. Others may be."""
