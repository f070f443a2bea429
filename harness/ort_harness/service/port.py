"""The port of a service. Requests go there only once a process that we started listens on it."""

import errno
import re
import socket
from dataclasses import dataclass, replace

import psutil

from ort_common.system import IS_WINDOWS
from ort_harness.errors import BadWorkload
from ort_harness.plan import FREE_PORT, Plan
from ort_harness.workload.request_url import LOOPBACK, RequestUrl, split_url

PORT_VARIABLE = "PORT"
IPV4_WILDCARD, IPV6_WILDCARD = "0.0.0.0", "::"
_OTHER_OPTION = r"(?:^|\s)(?!-p\b|\S*(?i:port|listen|bind))(?:-[\w-]+[ =]|\w+=)"
"""What stands before a number that is no port, as in `--sample-rate 8000`."""


@dataclass(frozen=True)
class Port:
    number: int
    addresses: tuple[str, ...]
    """Those of this machine that the URL's host stands for."""

    def require_free(self) -> None:
        """It tries to listen there itself, since connecting would disturb whoever holds the port."""
        if self._is_listed_on_windows() or any(map(self._is_taken_at, self.addresses)):
            raise BadWorkload(
                f"port {self.number} is taken by another program. ort-bisect starts the server itself: stop "
                f"the one that is running, or write {FREE_PORT} in the URL and the command for a free port."
            )

    def _is_taken_at(self, address: str) -> bool:
        try:
            _listener(address, self.number).close()
        except OSError as error:
            if error.errno == errno.EACCES:
                raise BadWorkload(f"this user may not listen on port {self.number}. Choose another.") from None
            return error.errno == errno.EADDRINUSE
        return False

    def _is_listed_on_windows(self) -> bool:
        """There, a second server can listen beside one that has all addresses, which may then get the requests."""
        return IS_WINDOWS and any(
            each.status == psutil.CONN_LISTEN and each.laddr.port == self.number and self.served_by(each.laddr.ip)
            for each in psutil.net_connections("tcp")
            if each.laddr
        )

    def served_by(self, bound: str) -> list[str]:
        """The addresses that lead to a socket which is bound to this one."""
        if bound == IPV6_WILDCARD:
            return list(self.addresses)
        return [each for each in self.addresses if each == bound or (bound == IPV4_WILDCARD and ":" not in each)]


def with_movable_port(plan: Plan) -> Plan:
    """The plan with `{port}` in place of the URL's port, if its command or variables give that number just once."""
    if not plan.requests or plan.requests.takes_any_port:
        return plan
    url = split_url(plan.requests.url)
    number = re.compile(rf"(?<![\w./-]){url.port}(?![\w./])")
    line = " ".join([*(f"{name}={value}" for name, value in plan.env.items()), *plan.command])
    is_named_once = len(number.findall(line)) == 1 and not re.search(_OTHER_OPTION + number.pattern, line)
    if not (is_named_once and number.search(url.host)):
        return plan
    return replace(
        plan,
        command=[number.sub(FREE_PORT, word) for word in plan.command],
        env={name: number.sub(FREE_PORT, value) for name, value in plan.env.items()},
        requests=replace(plan.requests, url=f"http://{number.sub(FREE_PORT, url.host)}{url.target}"),
    )


def on_a_free_port(plan: Plan) -> Plan:
    """The plan for one process, with a number in place of `{port}` in its command and variables."""
    if not (plan.requests and plan.requests.takes_any_port):
        return plan
    with _listener(LOOPBACK, 0) as free:
        number = str(free.getsockname()[1])
    return replace(
        plan,
        command=[word.replace(FREE_PORT, number) for word in plan.command],
        env={name: value.replace(FREE_PORT, number) for name, value in plan.env.items()} | {PORT_VARIABLE: number},
    )


def url_of(plan: Plan) -> RequestUrl:
    """For a plan that `on_a_free_port` gave."""
    assert plan.requests
    return split_url(plan.requests.url.replace(FREE_PORT, plan.env.get(PORT_VARIABLE, "")))


def _listener(address: str, port: int) -> socket.socket:
    return socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
