"""Gathers the commands, and turns failures into exit statuses."""

import gc
import io
import signal
import sys
import traceback
from importlib import import_module
from typing import NoReturn

import click

from ort_bisect.errors import BAD_INPUT, CANNOT_RUN, ExitStatus
from ort_builds.credentials import without_credentials
from ort_common.scratch import DISK_IS_FULL, command_scratch
from ort_common.system import IS_WINDOWS

COMMAND_MODULES = ("search", "trend", "record", "shrink", "building", "profiles", "sharing", "maintenance")
CLOSED_PIPE = 141
"""What a shell reports for SIGPIPE."""
_WORK_ON_A_FULL_DISK = ("cache", "doctor")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="ort-bisect")
@click.pass_context
def app(context: click.Context) -> None:
    """Find the ONNX Runtime release or commit that made your pipeline slower, and why.

    \b
    Examples:
      ort-bisect run v1.13.1 v1.14.0 -w model.onnx
      ort-bisect compare 1.20.1 1.21.0 -- python app.py
      ort-bisect diff good.json bad.json
      ort-bisect bundle regression.zip
    """
    if context.invoked_subcommand not in _WORK_ON_A_FULL_DISK:
        context.with_resource(command_scratch())


for module in COMMAND_MODULES:
    for command in import_module(f"ort_bisect.cli.{module}").COMMANDS:
        app.add_command(command)


def main() -> NoReturn:
    # Imports make a million objects that stay. Looking for garbage among them would take a fifth of the start.
    gc.set_threshold(100_000)
    # Unwinding removes scratch files and cancels a cluster's builds, which dying on the spot would not.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives a console UTF-8, but a pipe or file a code page.
            stream.reconfigure(encoding="utf-8" if IS_WINDOWS else None, errors="backslashreplace")
    try:
        status = app(standalone_mode=False, windows_expand_args=False)
    except SystemExit as stopped:
        # Commands return their status. click and rich exit with 1 on a closed pipe, which here means a regression.
        sys.exit(CLOSED_PIPE if stopped.code == 1 else stopped.code)
    except click.ClickException as error:
        shown = io.StringIO()
        error.show(shown)
        click.echo(without_credentials(shown.getvalue()), err=True, nl=False)
        sys.exit(ExitStatus.BAD_INPUT)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted. The same command resumes.", 128 + signal.SIGINT)
    except BAD_INPUT as error:
        _fail(str(error), ExitStatus.BAD_INPUT)
    except CANNOT_RUN as error:
        _fail(str(error), ExitStatus.CANNOT_RUN)
    except OSError as error:
        is_full = error.errno in DISK_IS_FULL
        remedy = "Free some space in TMPDIR, the cache or this folder," if is_full else "Mend that"
        _fail(f"{error}. {remedy} and run the same command again.", ExitStatus.CANNOT_RUN)
    except Exception:
        traceback.print_exc()
        _fail("this is a bug in ort-bisect. Please report it with the text above.", ExitStatus.BUG)
    sys.exit(status)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"Error: {without_credentials(message)}", err=True)
    sys.exit(status)
