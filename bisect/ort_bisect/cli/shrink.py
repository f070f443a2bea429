"""The command that cuts a workload down: shrink."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from ort_bisect.cli.options import RUN_OPTIONS, TakesCommand, option, with_options


@click.command(cls=TakesCommand)
@click.argument("good")
@click.argument("bad")
@option("--out FOLDER", "Where the small workload goes.", type=click.Path(path_type=Path), default="shrunk")
@with_options(*RUN_OPTIONS)
def shrink(good: str, bad: str, out: Path, **options: Any) -> int:
    """Cut a workload to the fewest nodes that show a regression.

    Writes model.onnx, its inputs and workload.toml, and confirms them on fresh samples. Then writes issue.md,
    with a short script that shows the same.

    \b
    Examples:
      ort-bisect shrink 1.20.1 1.21.0 -w model.onnx --out small
      ort-bisect shrink 1.16.3 1.17.0 -w pipeline.toml --metric crash --out small
    """
    from ort_bisect import api
    from ort_bisect.cli import views

    return views.answer(partial(api.shrink, out=out), [good, bad], options).exit_status


COMMANDS: list[click.Command] = [shrink]
