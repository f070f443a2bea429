"""Commands that look after this machine and its cache."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ort_bisect.cli.options import TOOLCHAIN_OPTIONS, json_option, with_options
from ort_bisect.errors import BadRequest, ExitStatus
from ort_bisect.options import Options
from ort_common.devices import DEVICES, default_device
from ort_profiles.text import printable
from ort_profiles.units import size

if TYPE_CHECKING:
    from ort_builds.cache.prune import Usage


@click.command("doctor")
@click.argument("releases", nargs=-1)
@with_options(*TOOLCHAIN_OPTIONS, json_option)
def doctor_command(releases: Sequence[str], as_json: bool, **given: Any) -> ExitStatus:
    """Check that this machine can measure and build. Ends with status 4 if it cannot.

    Name the RELEASES at the ends of a search to check the compiler and CUDA that their commits need.

    \b
    Examples:
      ort-bisect doctor
      ort-bisect doctor 1.13.1 1.14.0 --device cuda --repo ~/onnxruntime
    """
    from ort_bisect.doctor import Doctor
    from ort_builds.cache.entries import Cache
    from ort_builds.installing.pythons import chosen_python
    from ort_builds.source import BuildSettings
    from ort_builds.source.recipe import minor_version
    from ort_harness.process import gpu

    for release in releases:
        if not minor_version(release):
            raise BadRequest(f"'{release}' is not a release. Give doctor numbers such as 1.14.0.")
    cache, options = Cache.default(), Options(**given)
    python = chosen_python(options.python, cache).path if options.python else Path(sys.executable)
    device = DEVICES[options.device] if options.device else default_device(has_nvidia_gpu=bool(gpu.describe()))
    settings = BuildSettings(python, device, options.build_command, options.build_in, versions=tuple(releases))
    checks = list(Doctor(cache, settings, options.repo, options.scheduler).checks())
    is_ready = all(check.status != "problem" for check in checks)
    if as_json:
        click.echo(json.dumps({"ready": is_ready, "checks": [asdict(check) for check in checks]}))
    else:
        for check in checks:
            click.echo(f"{check.status:8} {check.name:12} {printable(check.text)}")
    return ExitStatus.ANSWERED if is_ready else ExitStatus.CANNOT_RUN


@click.group("cache", invoke_without_command=True)
@json_option
@click.pass_context
def cache_command(context: click.Context, as_json: bool) -> None:
    """List or prune the cache of environments, wheels, clones and compiled objects.

    ORT_BISECT_CACHE moves it.

    \b
    Examples:
      ort-bisect cache
      ort-bisect cache prune
      ort-bisect cache prune builds --older-than 30
    """
    if not context.invoked_subcommand:
        context.invoke(list_command, as_json=as_json)


@cache_command.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """Show what each section holds, and its size."""
    from ort_builds.cache.entries import Cache
    from ort_builds.cache.prune import usage

    cache = Cache.default()
    _print_usage(cache.root, usage(cache), "{size} in {root}", as_json)


@cache_command.command("prune")
@click.argument("sections", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every section, built wheels included.")
@click.option("--older-than", type=click.FloatRange(0), default=0, metavar="DAYS", help="Keep newer entries.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@json_option
def prune_command(sections: Sequence[str], everything: bool, older_than: float, dry_run: bool, as_json: bool) -> None:
    """Remove SECTIONS of the cache. With none named, environments and checkouts go, and wheels stay.

    \b
    Examples:
      ort-bisect cache prune builds ccache --older-than 30
      ort-bisect cache prune --all --dry-run
    """
    from ort_builds.cache.entries import Cache
    from ort_builds.cache.prune import EASILY_REMADE, SECTIONS, prune

    cache = Cache.default()
    removed = prune(cache, [*sections, *SECTIONS] if everything else sections or EASILY_REMADE, older_than, dry_run)
    _print_usage(cache.root, removed, ("Would remove" if dry_run else "Removed") + " {size} from {root}", as_json)


def _print_usage(root: Path, sections: Sequence["Usage"], summary: str, as_json: bool) -> None:
    from ort_bisect.cli.tables import print_table

    total = sum(usage.bytes for usage in sections)
    if as_json:
        click.echo(json.dumps({"path": str(root), "bytes": total, "sections": [asdict(usage) for usage in sections]}))
        return
    if sections:
        rows = [(usage.section, usage.entries, size(usage.bytes), usage.holds) for usage in sections]
        print_table(("section", "entries", "size", "holds"), rows, figures=["size"])
    click.echo(summary.format(size=size(total), root=root))


COMMANDS: list[click.Command] = [doctor_command, cache_command]
