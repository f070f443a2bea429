"""The command that turns a program into a workload: record."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ort_bisect.cli.options import REQUEST_OPTIONS, TakesCommand, json_option, option, with_options
from ort_common.system.shell import quoted

if TYPE_CHECKING:
    from ort_bisect.commands.record import Recording


@click.command(cls=TakesCommand)
@option("--out FOLDER", "Where the workload goes.", required=True, type=click.Path(file_okay=False, path_type=Path))
@with_options(*REQUEST_OPTIONS, json_option)
def record(out: Path, as_json: bool, command: list[str], arguments: list[str], **requests: Any) -> None:
    """Run a program once, and write its sessions and real inputs as a workload.

    The program runs in your own environment. Replaying the workload needs none of its packages.

    \b
    Examples:
      ort-bisect record --out recorded -- python app.py
      ort-bisect run 1.17.0 1.23.2 -w recorded/workload.toml
    """
    from ort_bisect.commands.record import record
    from ort_bisect.progress import ConsoleProgress
    from ort_harness.workload.requests import RequestOptions
    from ort_profiles.text import printable

    # Not as a context: a live line would garble what the program prints.
    recording = record(command, out, requests=RequestOptions(**requests), progress=ConsoleProgress())
    click.echo(json.dumps(asdict(recording), indent=2) if as_json else "\n".join(map(printable, _lines(recording))))


def _lines(recording: "Recording") -> Iterator[str]:
    from ort_profiles.units import size

    folder = Path(recording.folder)
    yield f"Wrote {recording.workload}, with these stages:"
    for stage in recording.stages:
        yield f"  {stage.name}, on {', '.join(stage.providers)}"
        yield f"    model   {folder / stage.model} ({size(stage.model_bytes)})"
        if stage.inputs:
            which = f"the first {stage.recorded_calls} of" if stage.recorded_calls < stage.calls else "all"
            calls = f"{which} {stage.calls:,} calls" if stage.calls > 1 else "its one call"
            held = f"{', '.join(stage.input_names)} from {calls}"
            yield f"    inputs  {folder / stage.inputs} ({size(stage.input_bytes)}): {held}"
    yield from recording.notes
    yield "These are the program's real inputs and models, and may be private."
    yield "A bundle leaves them out unless you give it --inputs or --models."
    yield f"To replay it: ort-bisect run GOOD BAD -w {quoted(recording.workload)}"


COMMANDS: list[click.Command] = [record]
