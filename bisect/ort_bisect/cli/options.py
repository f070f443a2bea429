"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ort_bisect.cli import values
from ort_bisect.measure.metrics import NAMES
from ort_bisect.options import Options
from ort_common.devices import DEVICES

Decorator = Callable[[Any], Any]
FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_PATH = click.Path(exists=True, path_type=Path)


def option(usage: str, text: str, many: str = "", **settings: Any) -> Decorator:
    """An option, written as `--help` shows it: `--flag`, `--name VALUE` or `--name one|other`.

    With `many` it may be repeated, and its values go into the parameter of that name.
    """
    names = usage.split()
    value = names.pop() if len(names) > 1 else None
    if not value:
        settings["is_flag"] = True
    elif value.islower():
        settings["type"] = click.Choice(value.split("|"), case_sensitive=False)
    settings |= {"metavar": value, "help": text, "show_default": "default" in settings, "show_envvar": True}
    if many:
        return click.option(*names, many, multiple=True, **settings)
    return click.option(*names, **settings)


db_option = option("--db FILE", "The store.", type=FILE, default="ort-bisect.db", envvar="ORT_BISECT_DB")
fail_on_option = option(
    "--fail-on CHECK,CHECK",
    "What must pass: speed, load, memory, outputs, or all.  [default: --metric and outputs]",
    "fail_on",
    callback=values.names,
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value on stdout.")

REQUEST_OPTIONS = [
    option("--request URL", "The command is a server: send it requests there. {port} is a free port."),
    option("--request-body FILE|FOLDER", "POST this file, or each of these in turn.", type=EXISTING_PATH),
    option("--request-form FIELD", "Upload each body in this field of a form."),
    option("--request-header NAME:VALUE", "A header for each request.", "request_headers"),
    option("--request-clients N", "The most requests at once.  [default: 1, or what the rate needs]", type=int),
    option("--request-rate N", "Requests a second.  [default: as fast as they are answered]", type=float),
]
WORKLOAD_OPTIONS = [
    option("-w --workload FILE", "An .onnx or .ort model, or a workload .toml.  [default: built-in]", type=FILE),
    option("--data PATH", "Real inputs: test-data sets, or .npz files, fed in turn.", type=EXISTING_PATH),
    option("--shape NAME=1x3x224x224", "Or one dimension: seq=64, or seq=16:256.", "shapes", callback=values.shapes),
    option("--range NAME=LOW:HIGH", "The range of an input's seeded values.", "ranges", callback=values.ranges),
    option("--value NAME=1,2,3", "An input's exact values, or its text.", "values", callback=values.values),
    option("--threads N", "Intra-op threads per session.  [default: ORT's own]", type=click.IntRange(0)),
    option("--package REQUIREMENT", "A package that the workload needs.", "packages"),
    option("--packages-from PATH", "A requirements, project or lock file, or an environment.", type=EXISTING_PATH),
    *REQUEST_OPTIONS,
    option("--figure REGEX", "Read the number that the command prints, in place of its time."),
    option("--higher-is-better", "That number is a rate, such as frames a second."),
    option("--timeout TIME", "How long without progress counts as a hang.", callback=values.duration),
    option("--tolerance NUMBER", "How far outputs may differ.  [default: rounding]", type=click.FloatRange(0)),
]
MEASURING_OPTIONS = [
    option("--metric NAME", f"One of {', '.join(NAMES)}.", default=Options.metric),
    option("--min-effect PERCENT", "The smallest change that counts.", default="5", callback=values.percentage),
    option("--max-time TIME", "A budget: seconds, or as in 90m or 8h.", callback=values.duration),
    option("--max-builds N", "A budget of source builds.", type=click.IntRange(0)),
    option("--wheels FOLDER|URL", "More prebuilt wheels, such as nightlies.", "wheels"),
    option("--archives FILE|FOLDER|URL", "Release archives, for C programs on old releases.", "archives"),
    option("--cuda-libs install|system", "Install each release's CUDA libraries, or use yours.", default="install"),
    option("--releases-only", "Stop at two adjacent releases."),
    option("--no-remedies", "Do not try settings and later releases that may undo a regression."),
    option("--one-at-a-time", "Never have two processes of the workload alive at once. That is slower."),
]
TOOLCHAIN_OPTIONS = [
    option(f"--device {'|'.join(DEVICES)}", "[default: cuda with an NVIDIA GPU, else cpu]"),
    option("--python VERSION|PATH", "For every candidate.  [default: the newest that they support]"),
    option("--repo FOLDER|URL", "An ONNX Runtime clone.  [default: upstream]", envvar="ORT_BISECT_REPO"),
    option("--build-command SHELL", "Your own build, in place of the built-in one."),
    option("--build-in COMMAND", "A container or chroot that the built-in build runs inside."),
    option("--scheduler ADDRESS", "A Dask scheduler to build on."),
]
BUILD_OPTIONS = [
    *TOOLCHAIN_OPTIONS,
    option("--build-flag FLAG", "A further flag for build.py.", "build_flags"),
    option("--patch FILE", "A patch for the built-in build to apply.", "patches", type=EXISTING_FILE),
    option("--gcc VERSION", "As in 12, or 11,old-glibc,no-assertions.  [default: as BAD's wheel]"),
    option("--gpu-arch NUMBER", "The GPU to build for, such as 90.  [default: this machine's]"),
    option("--full-builds", "Compile all of ONNX Runtime, not only what the workload runs."),
    option("--operators NAME,NAME", "More kernels for lean builds.", "operators", callback=values.names),
]
RUN_OPTIONS = [*WORKLOAD_OPTIONS, *MEASURING_OPTIONS, *BUILD_OPTIONS, db_option, json_option]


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
        for each in reversed(options):
            function = each(function)
        return function

    return decorate
