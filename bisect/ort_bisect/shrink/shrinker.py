"""Runs the trials that the strategy asks for, and keeps the pieces that showed the regression."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from ort_bisect.change import Change
from ort_bisect.measure.sampler import Sampler
from ort_bisect.share.allowed import runnable
from ort_bisect.shrink import strategy
from ort_bisect.shrink.graph import Cut
from ort_bisect.shrink.leads import around_last
from ort_bisect.shrink.piece import Piece
from ort_bisect.shrink.subgraphs import WITH_SUBGRAPHS, open_subgraphs
from ort_bisect.shrink.symptoms import symptom_of
from ort_bisect.shrink.whole import Whole
from ort_bisect.shrink.wording import describe_piece
from ort_bisect.shrink.workshop import Workshop
from ort_harness.errors import BadWorkload, OutOfTime
from ort_harness.model.constants import small_values
from ort_harness.model.files import read_model
from ort_harness.model.walk import weights
from ort_harness.plan import Plan, StagePlan

ITEMS_OF_A_FUNCTION = 20
"""How many items to keep of a function stage, whose period is unknown."""


class Shrinker:
    def __init__(self, sampler: Sampler, change: Change, scratch: Path) -> None:
        self.trials = 0
        self.ran_out_of_time = False
        self._sampler, self._change, self._scratch = sampler, change, scratch
        self._plan = change.good.workload.plan
        self._symptom = symptom_of(change, sampler.log)
        self._items = range(self._symptom.items(_item_count(self._plan)))
        self._workshop = Workshop(sampler, change, scratch, len(self._items))
        self._shown: list[Piece] = []
        self._answers: dict[Piece, bool] = {}
        self._deadline = math.inf

    def pieces(self, seconds: float) -> list[Piece]:
        """The pieces that showed the regression, smallest first. Once there is one, cutting ends after `seconds`.

        Each has passed a trial, unless nothing could be cut from it.
        """
        self._deadline = time.monotonic() + seconds
        try:
            if piece := self._from_most_private_copy():
                while smaller := self._within_subgraphs(piece):
                    piece = smaller
                self._finish(piece)
        except OutOfTime:
            self.ran_out_of_time = True
        return list(reversed(self._shown))

    def _from_most_private_copy(self) -> Piece | None:
        """Names, and then private values, are kept only if the regression does not show without them."""
        copies = [(False, False), (True, False), (False, True), (True, True)]
        if runnable(self._plan) == self._plan:
            copies = [(False, False), (True, True)]
        for verbatim, private in copies:
            whole = Whole(
                self._plan,
                self._workshop.folder(),
                self._workshop.record,
                verbatim=verbatim,
                keeps_private_values=private,
            )
            if piece := self._reduce(whole):
                return piece
        return None

    def _reduce(self, whole: Whole) -> Piece | None:
        """The smallest piece found. None if not even the whole copy shows the regression."""

        def piece(cut: Cut) -> Piece:
            return Piece(whole, whole.completed(cut), self._items, not self._symptom.is_between_stages)

        def may_show(cut: Cut) -> bool:
            threads = sum(stage.plan.callers for stage in whole.stages if stage.nodes & cut)
            return threads > 1 or not self._symptom.is_between_stages

        self._sampler.progress.doing("looking for where it is")
        with self._workshop.pair(whole.plan) as copy:
            leads = self._symptom.locate(whole, copy)
        while leads:
            least = piece(strategy.reduce(whole.graph, leads, lambda cut: may_show(cut) and self._shows(piece(cut))))
            # If nothing was cut, locating the regression may have shown it already.
            was_seen = least.cut == whole.graph.nodes and (leads.is_located or not self._change.goal.figure)
            if was_seen or self._shows(least):
                return self._keep(least)
            leads = around_last(leads.among) if leads.among else None
        return None

    def _within_subgraphs(self, piece: Piece) -> Piece | None:
        """The piece with its subgraphs opened and cut in turn, if it has any and then still shows it."""
        if piece.whole.verbatim or not any(piece.whole.op_type(node) in WITH_SUBGRAPHS for node in piece.cut):
            return None
        folder = self._workshop.folder()
        piece.write(folder)
        plan = self._workshop.load(folder)
        opened = {stage.model: model for stage in plan.stages if stage.model and (model := self._opened(plan, stage))}
        for path, model in opened.items():
            onnx.save(model, path)
        with suppress(BadWorkload):
            return self._reduce(self._copy_of(piece, folder, piece.whole.keeps_private_values)) if opened else None
        return None

    def _opened(self, plan: Plan, stage: StagePlan) -> onnx.ModelProto | None:
        """The stage's model with its subgraphs opened. None if it has none that can be."""
        model = read_model(Path(str(stage.model)), to_edit=True)
        conditions = [node.input[0] for node in model.graph.node if node.op_type == "If"]
        taken = {}
        for weight in weights(model.graph):
            if weight.name in conditions and (values := small_values(weight)):
                taken[weight.name] = all(values)
        if conditions and (items := self._workshop.record(plan, stage.name, conditions)):
            taken |= {name: bool(array.all()) for name, array in items[0].items()}
        return model if open_subgraphs(model, taken) else None

    def _finish(self, piece: Piece) -> None:
        """Drops the items that it does not need, and the names and private values that only a function needed."""
        if any(stage.model and stage.model.inlets(piece.cut & stage.nodes) for stage in piece.stages):
            items = strategy.fewest_items(piece.items, lambda items: self._shows(replace(piece, items=items)))
            piece = replace(piece, items=items)
        if piece.whole.has_functions and not piece.whole.verbatim and all(stage.model for stage in piece.stages):
            folder = self._workshop.folder()
            piece.write(folder)
            whole = self._copy_of(piece, folder, piece.whole.keeps_private_values)
            self._shown[-1] = Piece(whole, whole.completed(whole.graph.nodes), range(len(piece.items)))
            if whole.keeps_private_values:
                self._reduce(self._copy_of(piece, folder, keeps_private_values=False))

    def _copy_of(self, piece: Piece, folder: Path, keeps_private_values: bool) -> Whole:
        """A working copy of the piece that was written into `folder`, to be cut further."""
        return Whole(
            self._workshop.load(folder),
            self._workshop.folder(),
            self._workshop.record,
            verbatim=False,
            keeps_private_values=keeps_private_values,
            origins=piece.whole.origins,
        )

    def _shows(self, piece: Piece) -> bool:
        if piece not in self._answers:
            # Time is kept for confirming only once there is something to confirm.
            with self._sampler.budget.within(self._deadline - time.monotonic() if self._shown else math.inf):
                self._answers[piece] = self._try(piece)
        return self._answers[piece]

    def _try(self, piece: Piece) -> bool:
        self._require_time()
        self.trials += 1
        trial = f"Trial {self.trials}, {describe_piece(piece)}"
        self._sampler.progress.doing(trial)
        with TemporaryDirectory(dir=self._scratch) as folder:
            piece.write(Path(folder))
            try:
                with self._workshop.pair(self._workshop.load(Path(folder))) as pair:
                    shows = self._symptom.shows(pair, piece.cut)
            except BadWorkload:
                shows = False
        if not shows:
            # Profiles that there was no time for hold no finding.
            self._require_time()
        self._sampler.progress.say(f"{trial}: {'shows it' if shows else 'does not show it'}")
        if shows:
            self._keep(piece)
        return shows

    def _require_time(self) -> None:
        if self._sampler.budget.seconds_left <= 0:
            raise OutOfTime

    def _keep(self, piece: Piece) -> Piece:
        self._shown = [*(each for each in self._shown if each != piece), piece]
        return piece


def _item_count(plan: Plan) -> int:
    if any(stage.function for stage in plan.stages):
        return ITEMS_OF_A_FUNCTION
    return max(stage.pass_length for stage in plan.stages)
