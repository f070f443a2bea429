"""The way to a server. It opens only once a process of the command listens on the URL's port."""

import socket
import time

from ort_harness.errors import BadWorkload
from ort_harness.service.port import Port
from ort_harness.service.server import Listener, Server

SECONDS_ON_ANOTHER_PORT = 5
"""A server may open a port for its metrics first, but it then goes on working."""


class Entrance:
    def __init__(self, server: Server, port: Port) -> None:
        self.port, self._server = port, server
        self._listeners: list[Listener] = []
        self._worked_at = time.monotonic()

    @property
    def listening_processes(self) -> int:
        return len({each.process for each in self._listeners})

    def look(self) -> bool:
        """Whether it is open. Raises `BadWorkload` once the server has come to rest on another port."""
        listeners, port = self._server.listeners(), self.port
        if own := [each for each in listeners if each.port == port.number and port.served_by(each.address)]:
            self._listeners = own
        if self._listeners or not listeners or self._server.is_computing():
            self._worked_at = time.monotonic()
        elif time.monotonic() - self._worked_at > SECONDS_ON_ANOTHER_PORT:
            places = " and ".join(dict.fromkeys(f"port {each.port} of {each.address}" for each in listeners))
            raise BadWorkload(
                f"the server listens on {places}, and the URL names port {port.number} of {port.addresses[0]}. "
                "Make the two agree."
            )
        return bool(self._listeners)

    def connect(self) -> socket.socket:
        """To the first address that accepts."""
        error: OSError = ConnectionAbortedError("the server has ended")
        # Listeners that have ended leave their port to anyone.
        running = next((each for each in self._listeners if each.process.is_running()), None)
        for address in self.port.served_by(running.address) if running else ():
            try:
                return socket.create_connection((address, self.port.number))
            except OSError as refusal:
                error = refusal
        raise error
