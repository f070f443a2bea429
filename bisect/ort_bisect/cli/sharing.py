"""Commands that write something to give to others."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ort_bisect.cli import search
from ort_bisect.cli.options import db_option, json_option
from ort_bisect.errors import BadRequest
from ort_bisect.options import Options
from ort_profiles.text import printable
from ort_profiles.units import size

if TYPE_CHECKING:
    from ort_profiles.records import Run

output_argument = click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
run_option = click.option(
    "--run", "run_id", type=click.IntRange(1, 2**62), metavar="ID", help="This run, not the latest."
)
profile_option = click.option(
    "--profile", "names", metavar="NAME", multiple=True, help="This profile; give it twice for good, then bad."
)
hide_names_option = click.option("--hide-names", is_flag=True, help="Replace the names of nodes and inner NVTX ranges.")


@click.command("report")
@output_argument
@run_option
@profile_option
@hide_names_option
@db_option
@json_option
def report_command(
    output: Path, run_id: int | None, names: Sequence[str], hide_names: bool, db: Path, as_json: bool
) -> None:
    """Write a report of the latest run, or of profiles. It is safe to share.

    OUTPUT's ending chooses the format: .html is one page that works offline, .md fits upstream's performance issue
    form, and .json is a trace for Perfetto.

    \b
    Examples:
      ort-bisect report report.html
      ort-bisect report issue.md --run 3
      ort-bisect report trace.json --profile old --profile new
    """
    from ort_bisect.report.writing import write_report
    from ort_bisect.sharing.selection import select
    from ort_profiles.store import Store

    if len(names) > 2:
        raise BadRequest("A report shows one profile or compares two. Give --profile at most twice.")
    with Store.open(db, create=False) as store:
        _refuse_to_overwrite(db, output)
        shared = select(store, run_id, names, hide_names=hide_names)
    write_report(output, shared)
    click.echo(json.dumps({"path": str(output)}) if as_json else f"Wrote {output} ({size(output.stat().st_size)})")


@click.command("bundle")
@output_argument
@run_option
@profile_option
@click.option("--models", is_flag=True, help="Add your models, weights included.")
@click.option("--random-weights", is_flag=True, help="Add them with random weights, if they still show the change.")
@hide_names_option
@click.option(
    "--attach",
    "attachments",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="Add a file unchecked. A raw Nsight file holds host names, paths and whole environments.",
)
@db_option
@json_option
def bundle_command(
    output: Path,
    run_id: int | None,
    names: Sequence[str],
    models: bool,
    random_weights: bool,
    hide_names: bool,
    attachments: Sequence[Path],
    db: Path,
    as_json: bool,
) -> None:
    """Write one zip of the latest run, or of profiles, for `import` on another machine.

    Unless you ask, it holds no weights, input data, environment values, host or user names, or local paths.

    \b
    Examples:
      ort-bisect bundle regression.zip
      ort-bisect bundle regression.zip --random-weights
      ort-bisect bundle profiles.zip --profile old --profile new --hide-names
    """
    from ort_bisect.sharing.bundling import make_bundle, own_models
    from ort_bisect.sharing.selection import select
    from ort_profiles.runs import load_run
    from ort_profiles.store import Store

    if hide_names and (models or random_weights):
        raise BadRequest("Models hold their nodes' names. Give either --hide-names or the models.")
    with Store.open(db, create=False) as store:
        _refuse_to_overwrite(db, output)
        shared = select(store, run_id, names, hide_names=hide_names)
        run = load_run(store, shared.run.id) if shared.run else None
    added: dict[str, bytes] = {}
    if models or random_weights:
        if run is None or shared.run is None:
            raise BadRequest("Only a run knows its models. Choose one with --run, or add files with --attach.")
        added = own_models(run, shared.run, random_weights=random_weights)
        if random_weights and added:
            _check_random_weights(run, shared.run, added)
    files = make_bundle(output, shared, added, attachments)

    if as_json:
        click.echo(json.dumps({"path": str(output), "files": files}))
        return
    click.echo(f"Wrote {output} ({size(output.stat().st_size)}), which holds:")
    for name, count in sorted(files.items()):
        click.echo(f"  {size(count):>8}  {printable(name)}")
    left_out = ["input data", "environment values", "host and user names", "local paths"]
    left_out += ["node names"] * hide_names + ["your weights"] * (random_weights or not added)
    click.echo(f"Left out{', except from what you attached' * bool(attachments)}: {', '.join(left_out)}.")


def _check_random_weights(run: "Run", shared: "Run", models: dict[str, bytes]) -> None:
    from ort_bisect.progress import ConsoleProgress
    from ort_bisect.sharing.weights_check import check_random_weights

    (command,) = (each for each in search.COMMANDS if each.name == run.setup.command)
    given = command.make_context(command.name, run.setup.arguments[1:]).params
    options = Options(**{field.name: given[field.name] for field in fields(Options) if field.name in given})
    with ConsoleProgress() as progress:
        check_random_weights(run, shared, models, options, progress)


def _refuse_to_overwrite(db: Path, output: Path) -> None:
    if output.exists() and output.samefile(db):
        raise BadRequest(f"{output} is the store. Choose another name for the output.")


COMMANDS: list[click.Command] = [report_command, bundle_command]
