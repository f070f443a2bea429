"""A setting is one alteration of a workload. An experiment with it may explain a change, and may undo it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from tempfile import mkdtemp

from ort_bisect.measure.trial import Trial
from ort_common.devices import BY_PROVIDER, CUDA, OFF_OR_ON
from ort_common.sentences import NOTHING, Sentence, joined, named, option_value, public, say
from ort_harness.model.copies import without_weights
from ort_harness.plan import Plan, SessionChanges, StagePlan
from ort_harness.workload.session_changes import laid_over, with_changes

THREADS, LEVEL, MODE = "intra_op_num_threads", "graph_optimization_level", "execution_mode"


@dataclass(frozen=True, eq=False)
class Setting:
    words: Sentence
    """They follow `with`, as in `the arena off`."""
    changes: SessionChanges = field(default_factory=SessionChanges)
    stages: tuple[str, ...] = ()
    """Those that get it, if not all."""
    cause: str = ""
    """What is to blame if the two sides no longer differ under it."""
    may_help_good: bool = True
    env: Mapping[str, str] = field(default_factory=dict)
    edit: Callable[[StagePlan, Path], StagePlan] | None = None
    """Does to a stage what no option does. It gets a folder for its files."""

    @property
    def identity(self) -> str:
        """The same for settings that do the same, whatever their words."""
        return repr((self.changes, self.stages, self.env, self.edit))

    def on(self, trial: Trial, scratch: Path | None = None) -> Trial:
        """A new trial. Raises `BadWorkload` for a model that cannot be edited."""
        return trial.with_plan(self._applied(trial.workload.plan, scratch), f" (with {self.words})")

    def _applied(self, plan: Plan, scratch: Path | None) -> Plan:
        if self.edit:
            folder = Path(mkdtemp(dir=scratch))
            stages = [self.edit(stage, folder) if stage.model else stage for stage in plan.stages]
            if stages == plan.stages:
                return plan
            plan = replace(plan, stages=stages)
        return with_changes(replace(plan, env={**plan.env, **self.env}), self.changes, self.stages)


def together(settings: Sequence[Setting]) -> Setting:
    stages = [each.stages for each in settings]
    return Setting(
        joined((each.words for each in settings), " and "),
        reduce(laid_over, (each.changes for each in settings)),
        tuple(dict.fromkeys(name for each in stages for name in each)) if all(stages) else (),
        may_help_good=any(each.may_help_good for each in settings),
    )


def threads(count: int) -> Setting:
    return Setting(
        say("1 thread") if count == 1 else say("{count} threads", count=count), SessionChanges({THREADS: count})
    )


def without_optimisers(names: Sequence[str], words: Sentence = NOTHING, *, may_help_good: bool = True) -> Setting:
    changes = SessionChanges(disabled_optimizers=list(names))
    words = words or say("{names} off", names=joined(map(public, names), " and "))
    return Setting(words, changes, may_help_good=may_help_good)


def assignment(option: str, value: str) -> Sentence:
    return say("{option}={value}", option=named(option), value=option_value(option, value))


def provider_option(provider: str, key: str, value: str) -> Setting:
    """`value` is spelt as sessions report it, with flags as 1 and 0."""
    is_flag = value in OFF_OR_ON and key.endswith(("_enable", "_subgraphs", "_fallback"))
    as_word = is_flag and provider in BY_PROVIDER and BY_PROVIDER[provider].spells_flags_as_words
    options = {key: str(value == "1") if as_word else value}
    return Setting(assignment(key, value), SessionChanges(provider_options={provider: options}))


def _spinning(value: str) -> SessionChanges:
    return SessionChanges(config_entries={f"session.{pool}_op.allow_spinning": value for pool in ("intra", "inter")})


def _on_cuda(words: Sentence, key: str, value: str, cause: str) -> Setting:
    return replace(provider_option(CUDA.provider, key, value), words=words, cause=cause)


ARENA_OFF = Setting(say("the arena off"), SessionChanges({"enable_cpu_mem_arena": False}), cause="arena")
ARENA_ON = Setting(say("the arena on"), SessionChanges({"enable_cpu_mem_arena": True}))
PATTERN_OFF = Setting(say("the memory pattern off"), SessionChanges({"enable_mem_pattern": False}), cause="arena")
PATTERN_ON = Setting(say("the memory pattern on"), SessionChanges({"enable_mem_pattern": True}))
SPINNING_OFF = Setting(say("spinning off"), _spinning("0"), cause="spinning")
SPINNING_ON = Setting(say("spinning on"), _spinning("1"))
PACKING_OFF = Setting(
    say("the prepacking of weights off"),
    SessionChanges(config_entries={"session.disable_prepacking": "1"}),
    cause="weights",
)
OPTIMISER_OFF = Setting(say("optimisation off"), SessionChanges({LEVEL: "ORT_DISABLE_ALL"}), cause="optimiser")
NO_WEIGHTS = Setting(
    say("the weights left out of the model"), OPTIMISER_OFF.changes, cause="weights", edit=without_weights
)
NO_POOLS = Setting(say("one thread"), SessionChanges({THREADS: 1, "inter_op_num_threads": 1}), cause="threads")
ONE_SESSION = Setting(
    say("one session for all items"), cause="session", edit=lambda stage, _: replace(stage, reload_every=None)
)
# glibc raises this threshold whenever a large block is freed, and then keeps such blocks for itself.
FIXED_MALLOC = Setting(say("MALLOC_MMAP_THRESHOLD_=131072"), cause="malloc", env={"MALLOC_MMAP_THRESHOLD_": "131072"})
TIGHT_GPU_ARENA = _on_cuda(
    say("the GPU's arena growing only as asked"), "arena_extend_strategy", "kSameAsRequested", "arena"
)
SMALL_WORKSPACE = _on_cuda(say("cuDNN's workspace limited"), "cudnn_conv_use_max_workspace", "0", "workspace")
NO_ALGORITHM_SEARCH = _on_cuda(say("cuDNN's search off"), "cudnn_conv_algo_search", "HEURISTIC", "algorithm search")
