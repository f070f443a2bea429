"""Turns what a process's stages gave, item by item, into its named outputs."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path

import numpy as np

from ort_harness.outputs.comparing import Array, Output, Outputs
from ort_harness.outputs.tokens import are_of_words
from ort_harness.plan import Plan, recorded_name
from ort_harness.runner.common.decoders import OF_THE_PROMPT


def named_outputs(
    plan: Plan,
    items_by_stage: Mapping[str, Sequence[Mapping[str, Array]]],
    coarse_stages: Collection[str],
    overwritten: Collection[tuple[str, str]] = (),
) -> Outputs:
    """Equal arrays must be one object, which is how `Output` shows that results repeat.

    `overwritten` holds pairs of stage and output.
    """
    return {
        recorded_name(plan, stage, name): Output(
            [item.get(name) for item in items], (stage, name) in overwritten, coarse=stage in coarse_stages
        )
        for stage, items in items_by_stage.items()
        for name in dict.fromkeys(name for item in items for name in item)
    }


def pipeline_outputs(plan: Plan, folder: Path) -> Outputs:
    """From the files of the runner's `output_record`."""
    record = json.loads((folder / "outputs.json").read_bytes())
    with (folder / "outputs.npy").open("rb") as file:
        arrays = [np.load(file) for _ in range(record["arrays"])]
    items_by_stage = {
        stage: [{name: arrays[number] for name, number in item.items()} for item in items]
        for stage, items in record["stages"].items()
    }
    from_the_first_coarse = [stage.name for stage in dropwhile(lambda stage: not stage.coarse, plan.stages)]
    outputs = named_outputs(plan, items_by_stage, from_the_first_coarse, set(map(tuple, record["overwritten"])))
    skipped, refused = record.get("skipped", []), record.get("refused", [])
    logits = {recorded_name(plan, s.name, s.decoder.logits) for s in plan.stages if s.decoder and s.decoder.logits}
    return {
        name: replace(
            output,
            skipped=skipped,
            refused=refused,
            is_logits=name.removesuffix(OF_THE_PROMPT) in logits and are_of_words(output.items),
        )
        for name, output in outputs.items()
    }
