"""Commands that write something to give to others."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ort_bisect.cli.options import EXISTING_FILE, FILE, db_option, json_option, option, with_options
from ort_profiles.text import printable
from ort_profiles.units import size

if TYPE_CHECKING:
    from ort_bisect.share.selection import Selection

selection_options = with_options(
    click.argument("output", type=FILE),
    click.option("--run", "run_id", type=click.IntRange(1, 2**62), metavar="ID", help="This run, not the latest."),
    option("--profile NAME", "This profile; give it twice for good, then bad.", "names"),
    option("--hide-names", "Replace the names of nodes, stages, models and NVTX ranges."),
    db_option,
    json_option,
)


@click.command("report")
@selection_options
def report_command(
    output: Path, db: Path, run_id: int | None, names: Sequence[str], as_json: bool, **options: Any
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
    from ort_bisect.commands.report import report
    from ort_bisect.share.selection import select

    selection = select(db, run_id, names)
    report(output, selection, **options)
    click.echo(json.dumps(_written(output, selection)) if as_json else f"{_wrote(output, selection)}.")


@click.command("bundle")
@selection_options
@option("--models", "Add your models, weights included.")
@option("--random-weights", "Add them with random weights, if they still show the change.")
@option("--inputs", "Add the real inputs that were measured.")
@option(
    "--attach FILE",
    "Add a file unchecked. A raw Nsight file holds host names, paths and whole environments.",
    "attach",
    type=EXISTING_FILE,
)
def bundle_command(
    output: Path, db: Path, run_id: int | None, names: Sequence[str], as_json: bool, **options: Any
) -> None:
    """Write one zip of the latest run, or of profiles, for `import` on another machine.

    OUTPUT is the zip to write. Unless you ask, it holds no weights, input data, host or user names, local paths, or
    values of options and variables that are not known to be harmless.

    \b
    Examples:
      ort-bisect bundle regression.zip
      ort-bisect bundle regression.zip --random-weights
      ort-bisect bundle profiles.zip --profile old --profile new --hide-names
    """
    from ort_bisect.commands.bundle import bundle
    from ort_bisect.progress import ConsoleProgress
    from ort_bisect.share.selection import select

    selection = select(db, run_id, names)
    with ConsoleProgress() as progress:
        files, left_out = bundle(output, selection, progress, **options)
    if as_json:
        click.echo(json.dumps(_written(output, selection) | {"files": files}))
        return
    click.echo(f"{_wrote(output, selection)}. It holds:")
    for name, count in sorted(files.items()):
        click.echo(f"  {size(count):>8}  {printable(name)}")
    heading = "Left out, except from what you attached" if options["attach"] else "Left out"
    click.echo(f"{heading}: {', '.join(left_out)}.")


def _wrote(output: Path, selection: "Selection") -> str:
    return printable(f"Wrote {output} ({size(output.stat().st_size)}) from {selection}")


def _written(output: Path, selection: "Selection") -> dict[str, object]:
    profiles = [profile.name for profile in selection.profiles]
    return {"path": str(output), "run": selection.run and selection.run.id, "profiles": profiles}


COMMANDS: list[click.Command] = [report_command, bundle_command]
