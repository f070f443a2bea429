"""What can lie behind a change in memory, load and the like. Each metric names its own list."""

from dataclasses import dataclass, field

from ort_harness.plan import SessionChanges


@dataclass(frozen=True)
class Switch:
    """An experiment. If the two sides no longer differ under it, `subject` is the cause."""

    subject: str
    words: str
    changes: SessionChanges = field(default_factory=SessionChanges)
    feeds_weights: bool = False
    """Whether the model's weights become inputs, so that the session holds none."""


ARENA = Switch("arena", "the arena off", SessionChanges({"enable_cpu_mem_arena": False}))
PATTERN = Switch("arena", "the arena's memory pattern off", SessionChanges({"enable_mem_pattern": False}))
PACKING = Switch(
    "weights", "the prepacking of weights off", SessionChanges(config_entries={"session.disable_prepacking": "1"})
)
OPTIMISER = Switch("optimiser", "optimisation off", SessionChanges({"graph_optimization_level": "ORT_DISABLE_ALL"}))
WEIGHTS = Switch("weights", "optimisation off and the weights left out", OPTIMISER.changes, feeds_weights=True)
SPINNING = Switch(
    "spinning",
    "spinning off",
    SessionChanges(config_entries={f"session.{pool}_op.allow_spinning": "0" for pool in ("intra", "inter")}),
)


@dataclass(frozen=True)
class Causes:
    kind: str
    """Of the finding."""
    switches: tuple[Switch, ...]
    """The narrowest first: the first that closes the gap is the answer."""


MEMORY = Causes("more-memory", (PACKING, PATTERN, ARENA, OPTIMISER, WEIGHTS))
KEPT = Causes("more-memory", (ARENA,))
LOAD = Causes("slower-load", (PACKING, OPTIMISER, WEIGHTS))
FIRST = Causes("slower-first", (PACKING, ARENA, OPTIMISER, WEIGHTS))
LEAK = Causes("leak", (PATTERN, ARENA, OPTIMISER))
CPU = Causes("more-cpu", (SPINNING,))
