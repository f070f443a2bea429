"""Looks for settings of the bad side that undo a regression, the likeliest first."""

import bisect
import itertools
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from ort_bisect.explain.settings import LEVEL, Setting, together, without_optimisers
from ort_bisect.measure.trial import Trial
from ort_bisect.remedies.checks import Claim, Effect, RemedyCheck
from ort_bisect.remedies.costs import Costs
from ort_bisect.remedies.defaults import changed_defaults
from ort_bisect.remedies.settings import lower_levels, of_kernels_and_memory, of_operators, of_scheduling
from ort_common.devices import CPU
from ort_common.sentences import say
from ort_harness.errors import ProcessFailed
from ort_harness.plan import StagePlan
from ort_harness.process.measure import Measurement, Runtime
from ort_harness.process.optimisers import USUAL_WORDS, active_optimisers, optimiser_names
from ort_profiles.findings.kind import Cause, GraphRewrite, OperatorCode
from ort_profiles.findings.kinds import kind_of, pointer_of

MOST_CONFIRMED_AT_ONCE = 2
MOST_OPTIMISERS_TOGETHER = 3
SHARE_FOR_LOADING = 0.4
"""Of the time left, what it may take to find the optimisers that touch the models."""
MUCH_THE_SAME = 0.75


class SettingSearch:
    """What it has found stays in its fields when the time runs out."""

    def __init__(self, check: RemedyCheck, operators: Collection[str]) -> None:
        """`operators` are those that the profiles show, if there are any."""
        self._operators = operators
        self._check, self._experiments, self._sampler = check, check.experiments, check.sampler
        self.set_back = [each.old for each in changed_defaults(check.change)]
        self.all_set_back: Setting | None = None
        self._good, self._bad = check.change.sides
        self._trials: dict[Setting, Trial] = {}
        self._shares: dict[Setting, float] = {}
        self._tries = itertools.count(1)
        self.effects: dict[Setting, Effect] = {}
        self.help_both: list[Setting] = []
        """Those that the good side gains as much from."""
        self.unsettled: list[Setting] = []
        self.withheld: list[Setting] = []
        """Those that are unsettled too, and not worth a hint."""
        self.is_finished = False

    @property
    def has_sessions(self) -> bool:
        """False for a program that was seen to make none, since no setting would reach it."""
        return not self._bad.workload.plan.command or bool(self.ran.stages)

    def search(self) -> None:
        steps = [
            self._try_defaults,
            self._try_kernels,
            self._try_optimisers,
            self._try_general_settings,
            self._try_levels,
        ]
        if self.is_of_scheduling:
            steps = [self._try_defaults, self._try_general_settings]
        with self._sampler.quiet_machine():
            for step in (*steps, self._try_together):
                if not self._has_a_cure:
                    step()
        self.is_finished = True

    @property
    def _has_a_cure(self) -> bool:
        return any(effect.is_cure for effect in self.helping.values())

    @property
    def is_of_scheduling(self) -> bool:
        """Whether the time is lost between the operators, where no optimiser or choice of kernel can win it back."""
        causes = {kind_of(finding).cause for finding in self._check.change.findings}
        return Cause.SCHEDULING in causes and Cause.OPERATORS not in causes

    @property
    def ran(self) -> Measurement:
        """A process of the bad side, or of the good if that always fails."""
        log = self._sampler.log
        return log.first_process(self._bad if log.have_run(self._bad) else self._good).measurement

    @property
    def helping(self) -> dict[Setting, Effect]:
        """Without those that turn off more than another does, and gain little by that."""
        helping = {setting: effect for setting, effect in self.effects.items() if effect.helps}
        return {
            setting: effect
            for setting, effect in helping.items()
            if not any(
                _turns_off_more(setting, other) and its.won_back > MUCH_THE_SAME * min(effect.won_back, 1)
                for other, its in helping.items()
            )
        }

    @property
    def tried(self) -> list[Setting]:
        """Without the groups of optimisers that halving tried."""
        return [setting for setting, trial in self._trials.items() if self._experiments.was_tried(trial)]

    def _try_defaults(self) -> None:
        """If none helps, the figure with all of them set back is still worth having."""
        promising = self._promising(self.set_back) if len(self.set_back) > 1 else []
        if self.set_back and not promising:
            self.all_set_back = self._claimed(together(self.set_back))
        self._confirm([self.all_set_back] if self.all_set_back else promising)

    def _try_kernels(self) -> None:
        if settings := self._not_set_back(of_operators(self.ran.settings, self._operators)):
            self._confirm(self._promising(settings, likely=list(filter(self._experiments.explains, settings))))

    def _not_set_back(self, settings: Iterable[Setting]) -> list[Setting]:
        known = [each.changes for each in self.set_back]
        return [each for each in settings if each.changes not in known]

    def _try_optimisers(self) -> None:
        """The likeliest cause is one that is named after what the findings blame, or that only the bad side has."""
        blamed = [self._without([name]) for name in self._active if self._is_named_in_findings(name)]
        self._confirm(self._promising(blamed, likely=blamed))
        if not self._has_a_cure:
            others = [self._without([name]) for name in self._active if not self._is_named_in_findings(name)]
            self._confirm(self._promising(others, likely=[each for each in others if not each.may_help_good]))

    def _is_named_in_findings(self, optimiser: str) -> bool:
        """As `LayerNormFusion` is in `LayerNormalization`."""
        subject = USUAL_WORDS.split(optimiser)[0].strip("_")
        for pointer in map(pointer_of, self._check.change.findings):
            operators = [pointer.op_type] if isinstance(pointer, OperatorCode) else []
            operators += pointer.added if isinstance(pointer, GraphRewrite) else []
            if subject and any(subject in each for each in operators):
                return True
        return False

    def _try_general_settings(self) -> None:
        """One that explained the change goes first."""
        in_effect = self.ran.settings
        settings = [*of_scheduling(in_effect), *(() if self.is_of_scheduling else of_kernels_and_memory(in_effect))]
        settings = self._not_set_back(settings)
        explaining = [each for each in settings if self._experiments.explains(each)]
        self._confirm(self._promising(explaining, likely=explaining))
        if not self._has_a_cure:
            self._confirm(self._promising([each for each in settings if each not in explaining]))

    def _try_levels(self) -> None:
        """If a lower level does more than any one optimiser that was tried, halving looks for those that matter."""
        best = max((effect.won_back for effect in self.helping.values()), default=0)
        levels = lower_levels(self.ran.settings)
        better = [each for each in self._promising(levels) if MUCH_THE_SAME * min(self._shares[each], 1) > best]
        if not better:
            return
        share = MUCH_THE_SAME * min(self._shares[better[0]], 1)
        level = next(each for each in levels if each in better and self._shares[each] >= share)
        self._confirm([level])
        if level in self.effects and self.effects[level].helps:
            for names in (self._active, optimiser_names(self._runtime(self._bad)).likely):
                if needed := self._needed_among(names, share):
                    is_new = all(needed != each.changes.disabled_optimizers for each in self.helping)
                    self._confirm([self._claimed(self._without(needed))] if is_new else [])
                    return

    def _try_together(self) -> None:
        parts = list(self.helping)
        if len(parts) > 1:
            both, best = together(parts), max(self.effects[each].won_back for each in parts)
            self._confirm([each for each in self._promising([both]) if MUCH_THE_SAME * self._shares[each] > best])

    def _needed_among(self, names: Sequence[str], share: float) -> list[str]:
        """The shortest start of the list that helps ends in a name that is needed. Others may be, before it."""

        def helps(group: Sequence[str]) -> bool:
            words = say("{count} optimisers off, try {number}", count=len(group), number=next(self._tries))
            trial = self._experiments.trial(self._bad, without_optimisers(group, words))
            return self._check.promising([trial]).get(trial, 0) >= share

        needed: list[str] = []
        if len(names) < 2 or not helps(names):
            return []
        while names and len(needed) < MOST_OPTIMISERS_TOGETHER:
            last = bisect.bisect_left(range(1, len(names)), True, key=lambda end: helps([*needed, *names[:end]]))
            needed, names = [names[last], *needed], names[:last]
            if helps(needed):
                return needed
        return []

    def _promising(self, settings: Sequence[Setting], likely: Sequence[Setting] = ()) -> list[Setting]:
        """Best first."""
        by_trial = {self._trials[self._claimed(each)]: each for each in settings}
        shares = self._check.promising(list(by_trial), likely=[self._trials[each] for each in likely])
        self._shares |= {by_trial[trial]: share for trial, share in shares.items()}
        promising = [by_trial[trial] for trial in shares]
        self.help_both += [each for each in promising if self._check.helps_good_as_much(self._claim(each))]
        return [each for each in promising if each not in self.help_both]

    def _confirm(self, settings: Sequence[Setting]) -> None:
        chosen = settings[:MOST_CONFIRMED_AT_ONCE]
        if chosen and self._shares.get(chosen[0], 0) > MUCH_THE_SAME:
            chosen = chosen[:1]
        effects = self._check.confirm([self._claim(each) for each in chosen])
        self.effects |= {each: effects[self._trials[each]] for each in chosen if self._trials[each] in effects}
        for setting in (each for each in chosen if each not in self.effects):
            (self.unsettled if self._is_worth_a_hint(setting) else self.withheld).append(setting)
        if (rest := settings[len(chosen) :]) and not any(each.helps and each.is_cure for each in effects.values()):
            self._confirm(rest)

    def _is_worth_a_hint(self, setting: Setting) -> bool:
        """Only if fresh samples speak for it too, and its costs are known to be less than it seems to win."""
        trial = self._trials[setting]
        share = min(self._check.seems_to_win_back.get(trial, 0), 1)
        return bool(share and self.costs(setting)) and not self._check.harm(trial, share)

    def costs(self, setting: Setting) -> Costs:
        return self._check.costs.of(self._trials[setting])

    def _claimed(self, setting: Setting) -> Setting:
        self._trials[setting] = self._experiments.trial(self._bad, setting)
        return setting

    def _claim(self, setting: Setting) -> Claim:
        control = self._experiments.trial(self._good, setting) if setting.may_help_good else None
        return Claim(self._trials[setting], control)

    def _without(self, names: Sequence[str]) -> Setting:
        """The good side cannot gain from the loss of an optimiser that it does not have."""
        old, new = (optimiser_names(self._runtime(side)) for side in (self._good, self._bad))
        return without_optimisers(names, may_help_good=any(name in old or name not in new for name in names))

    @cached_property
    def _active(self) -> list[str]:
        """Empty if loading kills the process."""
        ran, stages = self.ran, [stage for stage in self._bad.workload.plan.stages if stage.model]
        stages = stages or [
            StagePlan(n, path, providers=ran.providers[n] or [CPU.provider]) for n, path in ran.models.items()
        ]
        self._sampler.progress.doing(f"asking {self._bad} for its optimisers")
        with suppress(ProcessFailed):
            limits = self._sampler.patience.limits(self._bad, self._check.metric.least_patience)
            seconds = SHARE_FOR_LOADING * self._sampler.budget.seconds_left
            return active_optimisers(stages, self._runtime(self._bad), limits, seconds) if stages else []
        return []

    def _runtime(self, trial: Trial) -> Runtime:
        return self._sampler.installer.runtime(trial.target)


def _turns_off_more(setting: Setting, than: Setting) -> bool:
    own, theirs = (set(each.changes.disabled_optimizers) for each in (setting, than))
    return setting is not than and bool(theirs) and (theirs < own or LEVEL in setting.changes.session_options)
