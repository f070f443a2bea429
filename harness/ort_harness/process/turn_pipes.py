"""The parent's end of the pipes through which a process asks for its turn, and is answered."""

import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ort_harness.runner.common.turns import PID_BYTES

if sys.platform == "win32":
    import select
    import socket
    import threading
    from multiprocessing.connection import Client, Listener

    from ort_common.system.processes import LONGEST_WAIT_SECONDS
    from ort_harness.runner.common.system.windows import pipe_of

    class TurnPipes:
        """`select` takes only sockets here, so a thread passes on what comes through a named pipe."""

        def __init__(self, folder: Path, closing: ExitStack) -> None:
            self._asks, self._passed_on = map(closing.enter_context, socket.socketpair())
            self._listener = closing.enter_context(Listener(pipe_of(str(folder))))
            self._asking: Any = None
            self._is_closed = False
            self._thread = threading.Thread(target=self._pass_on, daemon=True)
            self._thread.start()
            closing.callback(self._close)

        def fileno(self) -> int:
            return self._asks.fileno()

        def ask(self, message: bytes) -> None:
            self._passed_on.sendall(message)

        def read(self) -> bytes:
            while not select.select([self._asks], [], [], LONGEST_WAIT_SECONDS)[0]:
                pass
            return self._asks.recv(PID_BYTES)

        def answer(self) -> None:
            if asking := self._asking:
                with suppress(OSError):  # The process may have died.
                    asking.send_bytes(b"\1")

        def _pass_on(self) -> None:
            while not self._is_closed:
                with suppress(EOFError, OSError):
                    asking = self._listener.accept()
                    message = asking.recv_bytes()
                    self._asking = asking
                    self.ask(message)

        def _close(self) -> None:
            self._is_closed = True
            with suppress(OSError):
                Client(self._listener.address).close()
            self._thread.join(timeout=1)

else:
    from ort_harness.runner.common.system.posix import ANSWERS, ASKS

    class TurnPipes:
        def __init__(self, folder: Path, closing: ExitStack) -> None:
            self._asks, self._answers = (_new_pipe(folder / name, closing) for name in (ASKS, ANSWERS))

        def fileno(self) -> int:
            return self._asks

        def ask(self, message: bytes) -> None:
            """In the process's place."""
            os.write(self._asks, message)

        def read(self) -> bytes:
            return os.read(self._asks, PID_BYTES)

        def answer(self) -> None:
            os.write(self._answers, b"\1")

    def _new_pipe(path: Path, closing: ExitStack) -> int:
        os.mkfifo(path)
        return closing.enter_context(path.open("r+b", buffering=0)).fileno()
