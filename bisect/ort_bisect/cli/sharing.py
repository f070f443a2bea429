"""Commands that write something to give to others."""

import json
from pathlib import Path
from typing import Any

import click

from ort_bisect.cli.options import db_option, json_option
from ort_profiles.text import printable
from ort_profiles.units import size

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
def report_command(output: Path, as_json: bool, **options: Any) -> None:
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

    report(output, **options)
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
def bundle_command(output: Path, as_json: bool, **options: Any) -> None:
    """Write one zip of the latest run, or of profiles, for `import` on another machine.

    Unless you ask, it holds no weights, input data, environment values, host or user names, or local paths.

    \b
    Examples:
      ort-bisect bundle regression.zip
      ort-bisect bundle regression.zip --random-weights
      ort-bisect bundle profiles.zip --profile old --profile new --hide-names
    """
    from ort_bisect.commands.bundle import bundle
    from ort_bisect.progress import ConsoleProgress

    with ConsoleProgress() as progress:
        files, left_out = bundle(output, progress=progress, **options)
    if as_json:
        click.echo(json.dumps({"path": str(output), "files": files}))
        return
    click.echo(f"Wrote {output} ({size(output.stat().st_size)}), which holds:")
    for name, count in sorted(files.items()):
        click.echo(f"  {size(count):>8}  {printable(name)}")
    click.echo(f"Left out{', except from what you attached' * bool(options['attachments'])}: {', '.join(left_out)}.")


COMMANDS: list[click.Command] = [report_command, bundle_command]
