"""This process's side of taking turns. `ort_harness/process/turns.py` is the parent's, and describes it."""

from .system import native, real

PID_BYTES = 4


def wait_for_turn(seat: str, *, only_to_end: bool = False) -> None:
    """Ends this process's turn, and returns when its next begins. `seat` is its folder."""
    pid = -real.getpid() if only_to_end else real.getpid()
    native.ask_for_turn(seat, pid.to_bytes(PID_BYTES, "little", signed=True))
