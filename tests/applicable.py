"""Which tests apply on Windows and macOS. Each pattern matches the start of a test's id, after `tests/`."""

import os
import sys
from fnmatch import fnmatchcase

_ONLY_ON_LINUX = {
    "the built-in build and clusters are for Linux": [
        "builds/test_built_in.py",
        "builds/test_cluster",
        "builds/test_compilation.py",
        "builds/test_lean.py",
        "builds/test_linking.py",
        "builds/test_maintenance.py::*doctor_names_what_is_missing",
        "builds/test_settings.py",
        "builds/test_toolchains.py",
        "commands/test_build_elsewhere.py",
        "commands/test_run_commits.py",
        "commands/test_without_builds.py",
        "common/test_devices.py::*built_without",
    ],
    "it needs the shim or a Linux library": [
        "collectors/*[[]*shim",
        "collectors/test_decoders.py::*[[]C ",
        "collectors/test_decoders.py::*genai",
        "collectors/test_node.py",
        "collectors/test_service.py",
        "collectors/test_shim",
        "commands/test_programs.py::*_c_program",
        "commands/test_programs.py::*another_library",
        "commands/test_programs.py::*from_an_archive",
        "environments/test_catalog.py::*old_gpu_wheel",
        "environments/test_node_modules.py",
        "harness/test_traffic.py::*custom_operators",
        "measure/test_causes.py::*free_already",
    ],
    "its index holds only Linux wheels": [
        "environments/test_catalog.py::*copy_of_the_index",
        "environments/test_catalog.py::*for_this_machine",
        "environments/test_catalog.py::*that_pip_takes",
        "environments/test_catalog.py::*yanked",
    ],
    "only Linux adopts orphans, and says what a thread waits for": [
        "collectors/test_hook.py::*without_variables",
        "collectors/test_turns.py::*no_thread_of_it_spins",
        "collectors/test_turns.py::*_wait_",
        "collectors/test_turns.py::*leave_out_the_waits",
        "collectors/test_turns.py::*function_that_sleeps*True",
        "common/test_children.py",
        "harness/test_across_items.py::*page_cache",
        "harness/test_failures.py::*daemon",
        "harness/test_piped_input.py::*where_the_caller_left_it",
        "harness/test_piped_input.py::*takes_nothing",
        "harness/test_piped_input.py::*_hang",
    ],
}
_NOT_ON_WINDOWS = {
    "it needs a POSIX shell": [
        "builds/test_build_command.py",
        "builds/test_credentials.py",
        "collectors/test_hook.py::*server",
        "collectors/test_hook.py::*own_sitecustomize",
        "collectors/test_turns.py::*disturb*a child",
        "collectors/test_turns.py::*wrapper",
        "commands/test_own_work.py::*installs_another_ort",
        "commands/test_without_builds.py",
        "environments/test_catalog.py::*broken_shim",
        "harness/test_measure.py::*failing_stage",
        "harness/test_messages.py::*busy_program",
        "harness/test_piped_input.py",
    ],
    "it needs a time of change that cannot be set back": ["environments/test_repair.py::*size_and_time_alone"],
    "it needs POSIX signals, limits, links, devices or folders": [
        "collectors/*[[]*fork",
        "collectors/test_hook.py::*cannot_be_written",
        "collectors/test_hook.py::*named_after_their_models",
        "collectors/test_hook.py::*threads_and_children",
        "collectors/test_turns.py::*disturb*two processes",
        "collectors/test_turns.py::*interrupt",
        "commands/test_faults.py",
        "common/test_scratch.py",
        "environments/test_catalog.py::*uv_beats_pip",
        "harness/test_failures.py::*alike_by_kind*one[07]-",
        "harness/test_messages.py::*full_disk",
        "profiles/test_store.py::*kill_9",
        "builds/test_maintenance.py",
        "report/test_output_files.py::*pipes_stay",
        "report/test_output_files.py::*through_a_link",
        "service/test_serving.py::*all_workers",
        "test_docs.py::*only_a_store",
        "test_packaging.py",
    ],
}
_NOT_UNDER_WINE = {
    "Wine does not know another process's CPU time": ["harness/test_messages.py::*busy_stage"],
    "Wine leaks 3 KB with each C++ exception, and one ends each loop over a binding's outputs": [
        "harness/test_traffic.py::*steady_leak"
    ],
    "under Wine, the warning that its model logs at each call is a slowdown too": [
        "commands/test_headlines.py::*speed_alone"
    ],
}


def reason_to_skip(test: str) -> str | None:
    tables = {"linux": [], "darwin": [_ONLY_ON_LINUX], "win32": [_ONLY_ON_LINUX, _NOT_ON_WINDOWS]}[sys.platform]
    if sys.platform == "win32" and "WINEPREFIX" in os.environ:
        tables.append(_NOT_UNDER_WINE)
    for reason, patterns in (entry for table in tables for entry in table.items()):
        if any(fnmatchcase(test, f"tests/{pattern}*") for pattern in patterns):
            return reason
    return None
