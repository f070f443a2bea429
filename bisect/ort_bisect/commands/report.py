"""`report`: writes a run or profiles in the format that the file's name asks for."""

from pathlib import Path

from ort_bisect.errors import BadRequest
from ort_bisect.share.output_file import open_output
from ort_bisect.share.report.content import Content
from ort_bisect.share.report.issue import markdown_report
from ort_bisect.share.report.page import html_report
from ort_bisect.share.report.trace import write_trace
from ort_bisect.share.selection import Selection

PAGES = {".html": html_report, ".htm": html_report, ".md": markdown_report}
TRACE = ".json"


def report(output: Path, selection: Selection, *, hide_names: bool) -> None:
    suffix = output.suffix.lower()
    if len(selection.profiles) > 2:
        raise BadRequest("A report shows one profile or compares two. Give --profile at most twice.")
    if suffix not in (*PAGES, TRACE):
        raise BadRequest(f"{output} names no format. End it in .html, .md, or .json for a Perfetto trace.")
    if suffix == TRACE and not selection.profiles:
        raise BadRequest(f"There are no profiles to make a trace of in {selection}. Name some with --profile.")
    with open_output(output, selection.store) as file:
        shared = selection.shared(hide_names=hide_names)
        if suffix == TRACE:
            write_trace(file, shared.profiles)
        else:
            file.write(PAGES[suffix](Content(shared)))
