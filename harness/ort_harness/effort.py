"""How much work one process does, how much of it is kept, and which figures it yields."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quota:
    """Limits on what the runner, the hook and the shim keep or profile. They have none of their own."""

    first_calls: int = 32
    """A session's calls that are kept whatever their inputs. Later ones are chosen by their inputs."""
    first_bytes: int = 2**24
    """Of the outputs of those first calls."""
    most_calls: int = 500
    stage_bytes: int = 2**26
    """Of the arrays that are kept for one stage of a program."""
    noted_calls: int = 20_000
    """A stage's calls in one process, kept or not, of which a hash and a sum of the outputs are noted."""
    least_array_bytes: int = 2**12
    """What an array counts as, however small it is."""
    sketch_values: int = 2**10
    """The sums that stand for an input of floats. Calls whose inputs differ by rounding are matched by these."""
    turns_per_doubling: int = 2**10
    """How often a call's priority runs from 0 to 1 as an input doubles. Rounding must move it little."""
    error_characters: int = 1000
    profiled_calls: int = 100
    """Of a session. A count and not a time, so that both sides profile the same calls."""
    profiled_sessions: int = 8
    """Of one model in one process of a program."""
    reading_spacing: float = 1.25
    """A program's memory is read whenever a model's calls have grown by this factor."""
    fewest_items: int = 3
    """Of a pipeline's items, so many are kept however slow or large they are."""
    pipeline_bytes: int = 2**28
    input_variants: int = 4
    """Generated inputs repeat after this many kept items, which shows whether results do."""


QUOTA = Quota()


@dataclass(frozen=True)
class Effort:
    """A process runs until it has `seconds` and `items` of steady state, or reaches either `most_` limit."""

    seconds: float = 0.25
    items: int = 20
    most_seconds: float = 3
    most_items: int = 50_000
    fewest_steady_items: int = 0
    """It runs on past those limits until it has so many, as a percentile needs."""
    in_turns: bool = False
    """Whether it may run in turns with other processes, without harm to the figure that it is there for."""
    times_loading: bool = True
    """If not, it may load beside others before its first turn, and yields no times for that."""
    without_waits: bool = False
    """Whether its times leave out the wait for a core, as they must when other programs take the cores."""
    alone: bool = False
    """Whether to go on and time each stage with the others idle."""
    gpu_readings: bool = False
    checked_items: int = 0
    """How many items' outputs `inspect` collects. Keeping them would distort the figures, so a timed process has 0."""
    cold_libraries: bool = False
    """Whether libraries are read from disk, so that resident memory does not depend on when they were installed."""
    kept_memory: bool = False
    """Whether to end by closing the sessions, for the figure `kept_memory`: what one item's outputs keep alive."""
    leak_seconds: float = 0.4
    """How long an inspected process may go on, to see whether memory grows. Quick items need a fifth of it."""
    leak_if_slow: bool = False
    """Whether to do that even if the fewest items that can tell take longer."""
    leak_always: bool = False
    """Whether processes that are not inspected do it too."""
    quota: Quota = QUOTA


OUTPUTS_EFFORT = Effort(seconds=0, most_items=1, checked_items=20, leak_seconds=0)
