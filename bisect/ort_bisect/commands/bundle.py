"""`bundle`: writes a run or profiles as one zip."""

from collections.abc import Sequence
from pathlib import Path

from ort_bisect.commands.random_weights import check_random_weights
from ort_bisect.errors import BadRequest
from ort_bisect.progress import Progress
from ort_bisect.share.allowed import read_plans
from ort_bisect.share.bundle_files import bundle_files, own_models
from ort_bisect.share.inputs import with_own_inputs
from ort_bisect.share.output_file import open_output, origin_mark
from ort_bisect.share.selection import Selection
from ort_profiles.bundle import write_bundle


def bundle(
    output: Path,
    selection: Selection,
    progress: Progress,
    *,
    hide_names: bool,
    models: bool,
    inputs: bool,
    random_weights: bool,
    attach: Sequence[Path],
) -> tuple[dict[str, int], list[str]]:
    """Returns the size of each file inside, and what was left out."""
    run, with_models = selection.run, models or random_weights
    if hide_names and with_models:
        raise BadRequest("Models hold their nodes' names. Give either --hide-names or the models.")
    attached = {f"attached/{path.name}": path for path in attach}
    if len(attached) < len(attach):
        raise BadRequest("Two attached files have the same name. Rename one.")
    if (with_models or inputs) and run is None:
        raise BadRequest("Only a run knows its models and inputs. Choose one with --run, or add files with --attach.")
    if (with_models or inputs) and run and any(plan.command for plan in read_plans(run.setup)):
        progress.say(
            "A program's models and inputs are not stored with its run. To add them, save them with "
            "`ort-bisect record`, compare the two sides on that workload, and bundle that run."
        )
    with open_output(output, selection.store) as file:
        shared = selection.shared(hide_names=hide_names)
        added = own_models(run, shared, random_weights=random_weights) if run and with_models else {}
        if run and random_weights and added:
            check_random_weights(run, shared.plans, added, progress)
        plans, data = with_own_inputs(run, shared.plans) if run and inputs else (shared.plans, {})
        files: dict[str, bytes | Path] = {**bundle_files(shared, plans, added), **data, **attached}
        sizes = write_bundle(file, shared.run, shared.profiles, files, origin_mark(file.fileno(), selection.store))
    left_out = [] if data else ["input data"]
    left_out += ["values of unknown options and variables", "host and user names", "local paths"]
    if hide_names:
        left_out.append("the names of nodes, stages and models")
    if random_weights or not added:
        left_out.append("your weights")
    return sizes, left_out
