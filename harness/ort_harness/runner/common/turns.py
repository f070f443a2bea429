"""This process's side of taking turns. `ort_harness/process/turns.py` is the parent's, and describes it."""

from .system import real

ASKS, ANSWERS = "asks", "answers"
PID_BYTES = 4


def wait_for_turn(seat: str, *, only_to_end: bool = False) -> None:
    """Ends this process's turn, and returns when its next begins. `seat` is the folder of its two pipes."""
    pid = -real.getpid() if only_to_end else real.getpid()
    # Opened each time, since a program may close descriptors that it does not know.
    with real.open(f"{seat}/{ASKS}", "r+") as asks, real.open(f"{seat}/{ANSWERS}", "r+") as answers:
        asks.write(pid.to_bytes(PID_BYTES, "little", signed=True))
        answers.read(1)
