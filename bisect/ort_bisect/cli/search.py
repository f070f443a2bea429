"""The commands that take candidates: run, compare and plan."""

from typing import Any

import click

from ort_bisect.cli.options import FILE, RUN_OPTIONS, TakesCommand, fail_on_option, option, with_options

search_options = with_options(
    click.argument("good"),
    click.argument("bad"),
    option("--find-fix", "Look for where it got better. Give the older candidate first."),
    click.option("--evidence", nargs=2, metavar="GOOD BAD", help="Profiles that steer the search, named as for diff."),
    *RUN_OPTIONS,
)


@click.command(cls=TakesCommand)
@fail_on_option
@search_options
def run(good: str, bad: str, **options: Any) -> int:
    """Find the release or commit that changed it, and why.

    GOOD and BAD are releases, wheel files, pull requests (pr/14719) or git revisions.

    \b
    Examples:
      ort-bisect run v1.13.1 v1.14.0
      ort-bisect run 1.17.0 1.23.2 -w model.onnx --releases-only
      ort-bisect run 1.17.0 1.23.2 --releases-only -- python app.py
    """
    from ort_bisect import api
    from ort_bisect.cli import views

    return views.answer(api.run, [good, bad], options).exit_status


@click.command(cls=TakesCommand)
@click.argument("candidates", nargs=-1, required=True, metavar="GOOD BAD [MORE]...")
@option("--bad-workload FILE", "The workload of every candidate but the first.", type=FILE)
@fail_on_option
@with_options(*RUN_OPTIONS)
def compare(candidates: tuple[str, ...], **options: Any) -> int:
    """Measure candidates side by side. Exits with 0 only if the checks pass.

    \b
    Examples:
      ort-bisect compare installed latest -w model.onnx --fail-on speed
      ort-bisect compare 1.13.1 1.14.0 pr/14719
      ort-bisect compare 1.23.2 1.23.2 -w float.onnx --bad-workload int8.onnx
    """
    from ort_bisect import api
    from ort_bisect.cli import views

    return views.answer(api.compare, candidates, options).exit_status


@click.command(cls=TakesCommand)
@search_options
def plan(good: str, bad: str, **options: Any) -> None:
    """Show what a run would search and build. Builds nothing.

    \b
    Examples:
      ort-bisect plan v1.13.1 v1.14.0 --repo ~/onnxruntime
      ort-bisect plan v1.13.1 v1.14.0 --evidence good.sqlite bad.sqlite
    """
    from ort_bisect import api
    from ort_bisect.cli import views

    views.answer(api.plan, [good, bad], options)


COMMANDS: list[click.Command] = [run, compare, plan]
