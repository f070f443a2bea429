"""The command `trend`."""

from typing import Any

import click

from ort_bisect.cli.options import RUN_OPTIONS, TakesCommand, fail_on_option, with_options

ABOUT_COMMITS_OR_REMEDIES = (
    "max_builds releases_only no_remedies repo build_command build_in scheduler build_flags patches gpu_arch "
    "gcc full_builds operators"
)


@click.command(cls=TakesCommand)
@click.argument("first", required=False)
@click.argument("last", required=False)
@fail_on_option
@with_options(*RUN_OPTIONS)
def trend(first: str | None, last: str | None, **options: Any) -> int:
    """Rank every release on your workload, and say which to use.

    Without FIRST and LAST, it tries every release. With FIRST alone, it goes on to the newest.

    \b
    Examples:
      ort-bisect trend -w model.onnx
      ort-bisect trend 1.20.0 latest -w model.onnx --metric memory
      ort-bisect trend installed -- python app.py
    """
    from ort_bisect import api
    from ort_bisect.cli import views

    return views.answer(api.trend, [text for text in (first, last) if text], options).exit_status


# They are taken, so that `run` can be replaced by `trend` in a command line, and do nothing.
for parameter in trend.params:
    if isinstance(parameter, click.Option) and str(parameter.name) in ABOUT_COMMITS_OR_REMEDIES.split():
        parameter.hidden = True

COMMANDS: list[click.Command] = [trend]
