"""Drives one process of a service from its start to its end, in a thread beside the one that watches it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ort_common.sentences import Sentence, say
from ort_harness.effort import Effort
from ort_harness.errors import ProcessFailed
from ort_harness.failure import Failure, shortened, with_package_advice
from ort_harness.failure.messages import errors_in, last_exception, lost_workers
from ort_harness.plan import Plan
from ort_harness.runner.command import ENDING_SECONDS
from ort_harness.runner.common.turns import wait_for_turn
from ort_harness.service.amounts import Amount, RequestCounts, checked_amount, timed_amount, warm_up_amount
from ort_harness.service.client import RequestFailed, response_to
from ort_harness.service.entrance import Entrance
from ort_harness.service.load import Exchange, Load, Until
from ort_harness.service.messages import messages_of
from ort_harness.service.port import Port, url_of, with_movable_port
from ort_harness.service.server import Server

POLL_SECONDS = 0.05
SHARE_OF_WAIT = 0.05
"""Listing sockets takes milliseconds, so a server that is slow to start is looked at less often."""
RESTING_POLLS = 2
SECONDS_TO_END_BY_ITSELF = 0.5
MOST_LOST_WORKERS = 3
CLIENTS_FOR_A_RATE = 32
TURNS = 10
TURN_BY_CLIENT = 3


class _Stopped(Exception):
    """The command has ended, or the watcher has given up on it."""


@dataclass
class Served:
    """What a server did under its load."""

    exchanges: list[Exchange] = field(default_factory=list)
    pass_length: int = 1
    cpu_seconds: float = 0
    memory: int = 0
    """The resident bytes of its largest process, at the end."""
    is_paced: bool = False
    """Whether the requests came at a rate. Others may have waited for their turns, so their rate says nothing."""
    responses: list[bytes] = field(default_factory=list)


class Driver:
    def __init__(
        self,
        plan: Plan,
        effort: Effort,
        folder: Path,
        counts: RequestCounts,
        seat: str | None,
        *,
        keeps_responses: bool,
    ) -> None:
        """`counts` are shared by all processes of a command. `seat` is where it takes turns, if it does."""
        assert plan.requests
        self.has_ended_it = False
        """Whether the command still ran when it was asked to end, so that its status says nothing."""
        self.progress = 0
        self._effort, self._counts, self._seat, self._keeps_responses = effort, counts, seat, keeps_responses
        self._requests, self._clients, self._rate = plan.requests, plan.requests.clients or 1, plan.rate
        self._most_under_way = plan.requests.clients or (CLIENTS_FOR_A_RATE if plan.rate else 1)
        self._can_move = plan.requests.takes_any_port or with_movable_port(plan) is not plan
        url = url_of(plan)
        self._messages, self._server = messages_of(plan.requests, url), Server(folder)
        self._entrance = Entrance(self._server, Port(url.port, url.addresses))
        self._served: Served | None = None
        self._timed_load: Load | None = None
        self._failure: Exception | None = None
        self._refusal: RequestFailed | None = None
        self._has_lost_workers = False
        self._stderr_before_ending = ""
        self._responses: dict[int, bytes] = {}
        self._kept_bytes = 0
        self._stop, self._has_ended = threading.Event(), threading.Event()

    @contextmanager
    def beside_the_command(self) -> Iterator[None]:
        """The block runs the command. Raises `BadWorkload` if the port is taken."""
        if not self._requests.takes_any_port:
            self._entrance.port.require_free()
        # It is not waited for, since it may be waiting for a turn that never comes.
        threading.Thread(target=self._drive, daemon=True).start()
        try:
            yield
        finally:
            self._has_ended.set()
            self._stop.set()

    def read_errors(self, stderr: Callable[[], str]) -> None:
        """Call this often. Some servers start workers for ever, although each one fails at once."""
        if self._failure and not self.has_ended_it:
            self._stderr_before_ending = stderr()
        if not self.progress and lost_workers(stderr()) >= MOST_LOST_WORKERS:
            # A worker that starts while its server is being ended fails for that reason.
            self._stderr_before_ending = self._stderr_before_ending or stderr()
            self._has_lost_workers = True
            self._stop.set()

    @property
    def awaits_nothing(self) -> bool:
        """Whether the next request is not yet due, or the server is being ended. Its silence is then no hang."""
        return self.has_ended_it or bool(self._timed_load and self._timed_load.is_between_requests)

    @property
    def can_take_turns(self) -> bool:
        """Two servers need a port each, and a rate's queue would drain between turns."""
        return self._can_move and not self._rate

    def outcome(self, stderr: str) -> Served:
        """Once the command has ended. Raises why it did not serve its load."""
        server_error = last_exception(self._stderr_before_ending or stderr)
        if isinstance(self._failure, RequestFailed):
            raise _failed(self._failure.sentence, self._failure.kind, server_error)
        if self._failure:
            raise self._failure
        if self._has_lost_workers:
            raise _failed(say("the server's workers fail to start"), "workers", server_error)
        if not self._served:
            text = say("the command, which must stay in the foreground, ended before it had served the requests")
            raise _failed(text, "exit 0", " ".join(errors_in(stderr)))
        return self._served

    @property
    def stall(self) -> Sentence:
        """What the server has not done, when it has made no progress."""
        if not self._entrance.listening_processes:
            return say("the command did not listen on port {port}", port=self._entrance.port.number)
        if self._refusal and not self.progress:
            return say("{refusal}, and the server did not get ready", refusal=self._refusal.sentence)
        return say("the server did not answer a request")

    def _drive(self) -> None:
        try:
            self._served = self._serve()
        except _Stopped:
            pass
        except Exception as failure:
            self._failure = failure
            # A server that has crashed says more by its status than by its broken connection.
            self._has_ended.wait(SECONDS_TO_END_BY_ITSELF)
        if not self._has_ended.is_set():
            self.has_ended_it = True
            self._server.ask_to_end()
            if not self._has_ended.wait(ENDING_SECONDS):
                self._server.kill()

    def _serve(self) -> Served:
        started = time.monotonic()
        self._wait_until_it_listens()
        self._wait_until_it_answers()
        # The first worker may answer while the others still load their models.
        self._wait_for_rest(time.monotonic() - started)
        if self._keeps_responses:
            return self._check()
        self._warm_up()
        return self._time()

    def _pause(self, seconds: float = 0) -> None:
        if self._stop.wait(max(seconds, POLL_SECONDS)):
            raise _Stopped

    def _wait_until_it_listens(self) -> None:
        started = time.monotonic()
        while not self._entrance.look():
            self._pause(SHARE_OF_WAIT * (time.monotonic() - started))

    def _wait_until_it_answers(self) -> None:
        while not self.progress:
            try:
                self._request(0)
            except RequestFailed as refusal:
                if not refusal.may_be_early:
                    raise
                self._refusal = refusal
                self._pause()
                self._entrance.look()

    def _wait_for_rest(self, most_seconds: float) -> None:
        deadline, resting = time.monotonic() + most_seconds, 0
        while resting < RESTING_POLLS and time.monotonic() < deadline:
            self._pause()
            resting = 0 if self._server.is_computing() else resting + 1
            self.progress += 1
        self._entrance.look()

    def _warm_up(self) -> None:
        """One client's requests could all go to one worker, so there are as many clients as processes listen."""
        clients = max(self._clients, self._entrance.listening_processes)
        self._send_all(Load(self._request, self._stop, clients), warm_up_amount(len(self._messages), self._clients))

    def _check(self) -> Served:
        self._responses, self._kept_bytes = {}, 0
        load = Load(self._request, self._stop, self._clients)
        self._send_all(load, checked_amount(self._effort, len(self._messages)))
        kept = next(number for number in range(load.begun + 1) if number not in self._responses)
        responses = [self._responses[number] for number in range(kept)]
        return Served(sorted(load.exchanges), len(self._messages), responses=responses)

    def _time(self) -> Served:
        amount = timed_amount(self._effort, len(self._messages), self._clients)
        # Servers start side by side, and one that is still starting must not be in another's turn.
        self._wait_for_turn(has_worked=False)
        cpu_before, load = self._server.cpu_seconds(), Load(self._request, self._stop, self._most_under_way, self._rate)
        self._timed_load = load
        if self._seat and (count := self._counts.get(amount)):
            turn = max(count // TURNS, TURN_BY_CLIENT * self._clients)
            for end in range(turn, count - turn + 1, turn):
                self._send(load, partial(_has_begun, end))
                self._wait_for_turn()
        self._send_all(load, amount)
        cpu_seconds, memory = self._server.cpu_seconds() - cpu_before, self._server.largest_memory()
        self._wait_for_turn(only_to_end=True)
        return Served(sorted(load.exchanges), len(self._messages), cpu_seconds, memory, bool(self._rate))

    def _wait_for_turn(self, *, has_worked: bool = True, only_to_end: bool = False) -> None:
        if self._seat:
            with self._server.suspended() if has_worked else nullcontext():
                wait_for_turn(self._seat, only_to_end=only_to_end)

    def _send_all(self, load: Load, amount: Amount) -> None:
        count = self._counts.get(amount)
        self._send(load, partial(_has_begun, count) if count else amount.is_reached)
        self._counts.setdefault(amount, load.begun)

    def _send(self, load: Load, until: Until) -> None:
        load.send(until)
        if self._stop.is_set():
            raise _Stopped

    def _request(self, number: int) -> None:
        message = self._messages[number % len(self._messages)]
        body = response_to(message, self._entrance.connect)
        self.progress += 1
        if self._keeps_responses and (number == 0 or self._kept_bytes < self._effort.quota.stage_bytes):
            self._responses[number] = body
            self._kept_bytes += len(body)


def _failed(what: Sentence, kind: str, server_error: str) -> ProcessFailed:
    if server_error:
        what = say("{what}, after printing: {error}", what=what, error=shortened(server_error))
    return ProcessFailed(with_package_advice(what), Failure.saying(kind, server_error))


def _has_begun(count: int, begun: int, seconds: float) -> bool:
    return begun >= count
