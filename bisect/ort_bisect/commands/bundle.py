"""`bundle`: writes a run or profiles as one zip."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ort_bisect.commands.random_weights import check_random_weights
from ort_bisect.errors import BadRequest
from ort_bisect.progress import Progress
from ort_bisect.share.bundle_files import bundle_files, own_models
from ort_bisect.share.output_file import open_output
from ort_bisect.share.selection import select
from ort_profiles.bundle import write_bundle
from ort_profiles.runs import load_run
from ort_profiles.store import Store


def bundle(
    output: Path, db: Path, progress: Progress, models: bool, random_weights: bool, attach: Sequence[Path], **which: Any
) -> tuple[dict[str, int], list[str]]:
    """Returns the size of each file inside, and what was left out. `which` holds the arguments of `select`."""
    if (hide_names := which["hide_names"]) and (models or random_weights):
        raise BadRequest("Models hold their nodes' names. Give either --hide-names or the models.")
    attached = {f"attached/{path.name}": path for path in attach}
    if len(attached) < len(attach):
        raise BadRequest("Two attached files have the same name. Rename one.")
    with Store.open(db, create=False) as store:
        shared = select(store, **which)
        run = load_run(store, shared.run.id) if shared.run else None
    if (models or random_weights) and run is None:
        raise BadRequest("Only a run knows its models. Choose one with --run, or add files with --attach.")
    added = own_models(run, random_weights=random_weights) if run and (models or random_weights) else {}
    with open_output(output, db) as file:
        if run and random_weights and added:
            check_random_weights(run, added, progress)
        sizes = write_bundle(file, shared.run, shared.profiles, {**bundle_files(shared), **added, **attached})
    left_out = ["input data", "environment values", "host and user names", "local paths"]
    return sizes, left_out + ["node names"] * hide_names + ["your weights"] * (random_weights or not added)
