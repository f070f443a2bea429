"""The commands that take candidates: run, compare and plan."""

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ort_bisect.cli import values
from ort_bisect.cli.options import db_option, json_option
from ort_bisect.options import Options

if TYPE_CHECKING:
    from rich.console import RenderableType

Decorator = Callable[[Any], Any]
FILE = click.Path(dir_okay=False, path_type=Path)

WORKLOAD_OPTIONS: list[Decorator] = [
    click.option("-w", "--workload", type=FILE, help="An .onnx model or a workload .toml.  [default: built-in]"),
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        callback=values.shapes,
        metavar="NAME=1x3x224x224",
        help="An input's shape, or a dynamic dimension's size.",
    ),
    click.option(
        "--range",
        "ranges",
        multiple=True,
        callback=values.ranges,
        metavar="NAME=LOW:HIGH",
        help="The range of an input's seeded values.",
    ),
    click.option(
        "--threads", type=click.IntRange(0), metavar="N", help="Intra-op threads per session.  [default: ORT's own]"
    ),
    click.option(
        "--package", "packages", multiple=True, metavar="REQUIREMENT", help="A package that the workload needs."
    ),
    click.option("--figure", metavar="REGEX", help="Read the number that the command prints, in place of its time."),
    click.option("--higher-is-better", is_flag=True, help="That number is a rate, such as frames a second."),
    click.option(
        "--timeout", callback=values.duration, metavar="TIME", help="How long without progress counts as a hang."
    ),
    click.option(
        "--device",
        type=click.Choice(["cpu", "cuda", "tensorrt"], case_sensitive=False),
        help="[default: cuda with an NVIDIA GPU, else cpu]",
    ),
    click.option(
        "--metric",
        default="time",
        show_default=True,
        metavar="NAME",
        help="time, p99, load, memory, gpu-memory, output or crash.",
    ),
    click.option(
        "--min-effect",
        default="5",
        show_default=True,
        callback=values.percentage,
        metavar="PERCENT",
        help="The smallest change that counts.",
    ),
    click.option("--max-time", callback=values.duration, metavar="TIME", help="A budget: seconds, or as in 90m or 8h."),
    click.option("--max-builds", type=click.IntRange(0), metavar="N", help="A budget of source builds."),
]
CANDIDATE_OPTIONS: list[Decorator] = [
    click.option(
        "--python", metavar="VERSION|PATH", help="For every candidate.  [default: the newest both ends support]"
    ),
    click.option("--wheels", multiple=True, metavar="FOLDER|URL", help="More prebuilt wheels, such as nightlies."),
    click.option(
        "--archives", multiple=True, metavar="FILE|FOLDER|URL", help="Release archives, for C programs on old releases."
    ),
    click.option(
        "--cuda-libs",
        type=click.Choice(["install", "system"]),
        default="install",
        show_default=True,
        help="Install each release's CUDA libraries, or use this machine's.",
    ),
    click.option("--releases-only", is_flag=True, help="Stop at two adjacent releases."),
    click.option(
        "--repo",
        envvar="ORT_BISECT_REPO",
        show_envvar=True,
        metavar="FOLDER|URL",
        help="An ONNX Runtime clone.  [default: upstream]",
    ),
    click.option("--build-command", metavar="SHELL", help="Your own build, in place of the built-in one."),
    click.option("--build-in", metavar="COMMAND", help="A container or chroot that the built-in build runs inside."),
    click.option("--build-flag", "build_flags", multiple=True, metavar="FLAG", help="A further flag for build.py."),
    click.option(
        "--patch",
        "patches",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A patch for the built-in build to apply.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler to build on."),
    db_option,
    json_option,
]
SEARCH_OPTIONS: list[Decorator] = [
    click.argument("good"),
    click.argument("bad"),
    click.option("--find-fix", is_flag=True, help="Look for where it got better. Give the older candidate first."),
    click.option("--evidence", nargs=2, metavar="GOOD BAD", help="Profiles that steer the search, named as for diff."),
]


class TakesCommand(click.Command):
    """Everything after `--` is the user's program."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        if cut == len(args) - 1:
            raise click.UsageError("give a command after --, or leave -- out.", ctx)
        arguments = [str(self.name), *args]
        rest = super().parse_args(ctx, args[:cut])
        ctx.params.update(command=args[cut + 1 :], arguments=arguments)
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def with_options(*first: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for option in reversed([*first, *WORKLOAD_OPTIONS, *CANDIDATE_OPTIONS]):
            function = option(function)
        return function

    return decorate


@click.command(cls=TakesCommand)
@with_options(*SEARCH_OPTIONS)
def run(good: str, bad: str, as_json: bool, **options: Any) -> int:
    """Find the release or commit that changed it, and why.

    GOOD and BAD are releases, wheel files, pull requests (pr/14719) or git revisions.

    \b
    Examples:
      ort-bisect run v1.13.1 v1.14.0
      ort-bisect run 1.17.0 1.23.2 -w model.onnx --releases-only
      ort-bisect run 1.17.0 1.23.2 --metric memory -- python serve.py
    """
    from ort_bisect import api
    from ort_bisect.progress import ConsoleProgress
    from ort_bisect.results import outcome_view

    with ConsoleProgress() as progress:
        outcome = api.run(good, bad, options=Options(**options), progress=progress)
    _print(asdict(outcome) if as_json else None, outcome_view.show_outcome(outcome))
    return outcome.exit_status


@click.command(cls=TakesCommand)
@with_options(
    click.argument("candidates", nargs=-1, required=True, metavar="GOOD BAD [MORE]..."),
    click.option("--bad-workload", type=FILE, help="The workload of every candidate but the first."),
)
def compare(candidates: tuple[str, ...], as_json: bool, **options: Any) -> int:
    """Measure candidates side by side. Exits with 1 on a regression.

    \b
    Examples:
      ort-bisect compare 1.13.1 1.14.0 pr/14719
      ort-bisect compare 1.23.2 1.23.2 -w float.onnx --bad-workload int8.onnx
    """
    from ort_bisect import api
    from ort_bisect.progress import ConsoleProgress
    from ort_bisect.results import outcome_view

    with ConsoleProgress() as progress:
        outcome = api.compare(*candidates, options=Options(**options), progress=progress)
    _print(asdict(outcome) if as_json else None, outcome_view.show_outcome(outcome))
    return outcome.exit_status


@click.command(cls=TakesCommand)
@with_options(*SEARCH_OPTIONS)
def plan(good: str, bad: str, as_json: bool, **options: Any) -> None:
    """Show what a run would search and build. Builds nothing.

    \b
    Examples:
      ort-bisect plan v1.13.1 v1.14.0 --repo ~/onnxruntime
      ort-bisect plan v1.13.1 v1.14.0 --evidence good.sqlite bad.sqlite
    """
    from ort_bisect import api
    from ort_bisect.progress import ConsoleProgress
    from ort_bisect.results import outcome_view

    with ConsoleProgress() as progress:
        planned = api.plan(good, bad, options=Options(**options), progress=progress)
    _print(asdict(planned) if as_json else None, outcome_view.show_plan(planned))


def _print(as_json: dict[str, Any] | None, view: Iterable["RenderableType"]) -> None:
    from rich.console import Console
    from rich.text import Text

    if as_json is not None:
        click.echo(json.dumps(as_json, indent=2))
        return
    console = Console(width=None if sys.stdout.isatty() else 120)
    for part in view:
        console.print(part, soft_wrap=isinstance(part, Text) and not console.is_terminal)


COMMANDS: list[click.Command] = [run, compare, plan]
