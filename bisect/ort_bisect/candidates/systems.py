"""What a system cannot do, said before any work."""

from ort_bisect.errors import BadRequest
from ort_bisect.options import Options
from ort_builds.source.tools.choice import NO_BUILT_IN_BUILD
from ort_builds.user_packages.node_modules import runs_node
from ort_common import system
from ort_common.devices import DEVICES


def refuse_what_this_system_lacks(options: Options) -> None:
    device = DEVICES.get(options.device or "")
    if device and system.NAME not in device.systems:
        raise BadRequest(f"--device {device} is for {' and '.join(device.systems)}, and this is {system.NAME}.")
    if system.IS_LINUX:
        return
    only_on_linux = {
        "--scheduler": options.scheduler,
        "--build-in": options.build_in,
        "--build-flag": options.build_flags,
        "--patch": options.patches,
        "--gcc": options.gcc,
    }
    if given := [name for name, value in only_on_linux.items() if value]:
        raise BadRequest(f"{given[0]} works only on Linux. To build commits on {system.NAME}, give --build-command.")
    if runs_node(options.command) and not options.packages_from:
        raise BadRequest("Node.js programs can be measured only on Linux. Give the program's model with -w.")
    if options.archives:
        raise BadRequest("--archives is for C, C++ and Rust programs, which can be measured only on Linux.")


def limit_of_search(options: Options) -> str:
    """What to tell the user if a search of commits would have to build them, and cannot."""
    if system.IS_LINUX or options.releases_only or options.build_command:
        return ""
    return f"This search ends with the likeliest commits, since {NO_BUILT_IN_BUILD}."
