"""How long a thread has been ready to run while the cores ran something else."""

from .system import read_file


def waited_for_a_core(thread: "int | None" = None) -> int:
    """Nanoseconds so far, of one of this process's threads, by default the caller. Zero where Linux does not say."""
    try:
        return int(
            read_file(f"/proc/self/task/{thread}/schedstat" if thread else "/proc/thread-self/schedstat").split()[1]
        )
    except OSError:
        return 0
