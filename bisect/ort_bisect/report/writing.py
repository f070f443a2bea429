"""Writes a report in the format that its file name asks for."""

from pathlib import Path

from ort_bisect.errors import BadRequest
from ort_bisect.report.content import Content
from ort_bisect.report.issue import markdown_report
from ort_bisect.report.page import html_report
from ort_bisect.report.trace import is_trace, write_trace
from ort_bisect.sharing.output_file import replacing
from ort_bisect.sharing.selection import Shared

_PAGES = {".html": html_report, ".htm": html_report, ".md": markdown_report}
_TRACE = ".json"


def write_report(output: Path, shared: Shared) -> None:
    suffix = output.suffix.lower()
    if suffix == _TRACE:
        _check_trace(output, shared)
    elif suffix not in _PAGES:
        raise BadRequest(f"{output} names no format. End it in .html, .md, or .json for a Perfetto trace.")
    with replacing(output) as draft, draft.open("w", encoding="utf-8") as file:
        if suffix == _TRACE:
            write_trace(file, shared.profiles)
        else:
            file.write(_PAGES[suffix](Content(shared)))


def _check_trace(output: Path, shared: Shared) -> None:
    if not shared.profiles:
        raise BadRequest("This run has no profiles to make a trace of. Name some with --profile.")
    # `report profile.json` is an easy slip, and would destroy the recording.
    if output.exists() and output.stat().st_size and not is_trace(output):
        raise BadRequest(f"{output} exists and is not a trace that `report` wrote. Choose another name.")
