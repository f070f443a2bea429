"""Says whether `installed` means the ONNX Runtime in a project's `node_modules`."""

from collections.abc import Sequence
from pathlib import Path

from ort_bisect.errors import BadRequest
from ort_bisect.options import Options
from ort_builds.user_packages.node_modules import PACKAGE, NodeOrt, node_ort, runs_node
from ort_harness.workload.file_keys import read_table


def installed_for_node(options: Options) -> NodeOrt | None:
    """None unless the workload is a program that runs on Node.js."""
    command, folder = _command_and_folder(options)
    if not runs_node(command):
        return None
    ort = node_ort(command, folder)
    # With a Python environment named, Node.js may be only a wrapper.
    if not (ort or options.packages_from):
        raise BadRequest(
            f"`installed` means the project's {PACKAGE}, and no node_modules above {folder} holds one. "
            "Run `npm install`, or give a release."
        )
    return ort


def _command_and_folder(options: Options) -> tuple[Sequence[str], Path]:
    file = options.workload
    if options.command or not (file and file.suffix.lower() == ".toml" and file.is_file()):
        return options.command, Path.cwd()
    command = read_table(file).get("command", [])
    words = command.split() if isinstance(command, str) else command
    return list(map(str, words)) if isinstance(words, list) else [], file.absolute().parent
