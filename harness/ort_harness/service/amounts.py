"""How many requests a server gets. The first server settles that by the clock, and all others get as many."""

from dataclasses import dataclass

from ort_harness.effort import Effort

LEAST_TIMED_SECONDS = 0.5
"""Starting a server takes far longer, so a shorter load would save nothing."""
WARM_UP_SECONDS, MOST_WARM_UP_SECONDS = 0.2, 2
USUAL_WORKERS = 4
WARM_UP_BY_CLIENT = 4
TIMED_BY_CLIENT = 5
MOST_REQUESTS = 5000
MOST_LEAK_SECONDS = 60


@dataclass(frozen=True)
class Amount:
    """Whole passes over the bodies, until there are `requests` and `seconds`, or either `most_` limit is reached."""

    pass_length: int
    fewest: int
    requests: int
    seconds: float
    most_requests: int
    most_seconds: float

    def is_reached(self, requests: int, seconds: float) -> bool:
        if requests < self.fewest or requests % self.pass_length:
            return False
        has_enough = requests >= self.requests and seconds >= self.seconds
        return has_enough or requests >= self.most_requests or seconds >= self.most_seconds


RequestCounts = dict[Amount, int]


def warm_up_amount(bodies: int, clients: int) -> Amount:
    """Each body may have a shape of its own, and each worker has a session of its own."""
    fewest = max(clients, USUAL_WORKERS)
    return Amount(bodies, fewest, WARM_UP_BY_CLIENT * fewest, WARM_UP_SECONDS, MOST_REQUESTS, MOST_WARM_UP_SECONDS)


def timed_amount(effort: Effort, bodies: int, clients: int) -> Amount:
    fewest = max(effort.quota.fewest_items, effort.fewest_steady_items, TIMED_BY_CLIENT * clients)
    if effort.leak_always:
        fewest = max(fewest, effort.items)
        return Amount(bodies, fewest, fewest, effort.leak_seconds, MOST_REQUESTS, MOST_LEAK_SECONDS)
    seconds = effort.seconds and max(effort.seconds, LEAST_TIMED_SECONDS)
    most_requests = min(effort.most_items, max(MOST_REQUESTS, round(MOST_REQUESTS * seconds)))
    return Amount(bodies, fewest, effort.items, seconds, most_requests, effort.most_seconds)


def checked_amount(effort: Effort, bodies: int) -> Amount:
    """Each body is sent twice at least, which shows what varies by itself in the responses."""
    return Amount(bodies, 2 * bodies, effort.checked_items, 0, effort.checked_items, effort.most_seconds)
