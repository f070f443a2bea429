"""Which failures are the input's and which the machine's."""

from enum import IntEnum

from ort_builds.errors import BadCandidate, Unavailable, Untestable
from ort_common.scratch import NoScratchSpace
from ort_harness.errors import BadWorkload
from ort_profiles.errors import BadData, StoreUnavailable


class ExitStatus(IntEnum):
    ANSWERED = 0
    REGRESSION = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    CANNOT_RUN = 4
    BUG = 70


class BadRequest(Exception):
    """The options or candidates make no sense together."""


class CannotMeasure(Exception):
    """A candidate that the answer depends on does not run here."""


BAD_INPUT = (BadRequest, BadCandidate, BadWorkload, BadData)
CANNOT_RUN = (CannotMeasure, Unavailable, Untestable, StoreUnavailable, NoScratchSpace)
