"""The checks of an upgrade, and which of them `--fail-on` requires."""

from collections.abc import Sequence
from enum import StrEnum

from ort_bisect.errors import BadRequest


class CheckName(StrEnum):
    SPEED = "speed"
    LOAD = "load"
    MEMORY = "memory"
    OUTPUTS = "outputs"
    FAILURES = "failures"
    """For `--metric crash`, and wherever a process of the later side alone has failed."""
    PROVIDERS = "providers"
    """Wherever a session did not get the provider that its figures depend on."""


METRIC_OF_CHECK = {
    CheckName.SPEED: "time",
    CheckName.LOAD: "load",
    CheckName.MEMORY: "memory",
    CheckName.OUTPUTS: "output",
}
"""The checks that are always shown, each with the metric that decides it unless `--metric` is of its kind."""
DEFAULT, ALL = "both", "all"


def named_checks(fail_on: Sequence[str]) -> set[CheckName]:
    """Those that are named one by one, or by `all`."""
    words = {word.lower() for word in fail_on}
    if unknown := words - {*METRIC_OF_CHECK, DEFAULT, ALL}:
        raise BadRequest(
            f"there is no check '{min(unknown)}'. Give --fail-on any of {', '.join(METRIC_OF_CHECK)}, or all."
        )
    return {check for check in METRIC_OF_CHECK if check in words or ALL in words}


def wants_the_default(fail_on: Sequence[str]) -> bool:
    return not fail_on or DEFAULT in map(str.lower, fail_on)


def metric_for(metric: str, fail_on: Sequence[str]) -> str:
    """The metric to follow. Nothing is timed for a job that fails only on other things."""
    named = named_checks(fail_on)
    if wants_the_default(fail_on) or CheckName.SPEED in named or metric == "crash":
        return metric
    if metric == "time" or named == {CheckName.OUTPUTS}:
        return next(own for check, own in METRIC_OF_CHECK.items() if check in named)
    return metric
