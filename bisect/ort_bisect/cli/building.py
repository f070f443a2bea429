"""The command that builds without measuring."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from ort_bisect.cli.options import BUILD_OPTIONS, FILE, json_option, option, with_options
from ort_bisect.errors import ExitStatus


@click.command()
@click.argument("revisions", nargs=-1, required=True, metavar="REVISION...")
@option("--out FOLDER", "Where the wheels go.", required=True, type=click.Path(file_okay=False, path_type=Path))
@option("-w --workload FILE", "Build lean, with the kernels of this model or workload.", type=FILE)
@option("--metric NAME", "What the builds are to be measured for.", default="time")
@click.option("--between", nargs=2, metavar="GOOD BAD", help="The releases whose compiler and CUDA to use.")
@with_options(*BUILD_OPTIONS, json_option)
def build(revisions: tuple[str, ...], out: Path, **options: Any) -> int:
    """Build commits here, to measure them on another machine with --wheels. Needs no GPU.

    Ends with status 4 if one of them does not build.

    \b
    Examples:
      ort-bisect build a81faee41 a81faee41~ --out builds --gpu-arch 90 -w pipeline.toml
      ort-bisect run 1.13.1 1.14.0 --wheels builds -w pipeline.toml
    """
    from ort_bisect import api
    from ort_bisect.cli import views

    folder = views.answer(partial(api.build, out=out), revisions, options)
    return ExitStatus.CANNOT_RUN if any(each.error for each in folder.builds) else ExitStatus.ANSWERED


COMMANDS: list[click.Command] = [build]
