"""How long a thread has run, and how long it has been ready to while the cores ran something else."""

from .system import read_file


def ran_and_waited(thread: "int | None" = None) -> "tuple[int, int]":
    """Nanoseconds so far, of one of this process's threads, by default the caller. Zeros where Linux does not say."""
    folder = f"/proc/self/task/{thread}" if thread else "/proc/thread-self"
    try:
        ran, waited, *_ = read_file(f"{folder}/schedstat").split()
    except OSError:
        return 0, 0
    return int(ran), int(waited)
