"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ort_bisect.cli import values
from ort_bisect.measure.metrics import NAMES
from ort_bisect.options import Options

db_option = click.option(
    "--db",
    type=click.Path(dir_okay=False, path_type=Path),
    default="ort-bisect.db",
    envvar="ORT_BISECT_DB",
    show_default=True,
    show_envvar=True,
    help="The store.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value on stdout.")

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
        default=Options.metric,
        show_default=True,
        metavar="NAME",
        help=f"One of {', '.join(NAMES)}.",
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


def with_options(*options: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate
