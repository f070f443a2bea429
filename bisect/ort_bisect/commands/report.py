"""`report`: writes a run or profiles in the format that the file's name asks for."""

from collections.abc import Sequence
from pathlib import Path

from ort_bisect.errors import BadRequest
from ort_bisect.share.output_file import open_output
from ort_bisect.share.report.content import Content
from ort_bisect.share.report.issue import markdown_report
from ort_bisect.share.report.page import html_report
from ort_bisect.share.report.trace import is_trace, write_trace
from ort_bisect.share.selection import select
from ort_profiles.store import Store

PAGES = {".html": html_report, ".htm": html_report, ".md": markdown_report}
TRACE = ".json"


def report(output: Path, db: Path, run_id: int | None, names: Sequence[str], *, hide_names: bool) -> None:
    if len(names) > 2:
        raise BadRequest("A report shows one profile or compares two. Give --profile at most twice.")
    with Store.open(db, create=False) as store:
        shared = select(store, run_id, names, hide_names=hide_names)
    suffix = output.suffix.lower()
    with open_output(output, db) as file:
        if suffix in PAGES:
            file.write(PAGES[suffix](Content(shared)).encode())
        elif suffix != TRACE:
            raise BadRequest(f"{output} names no format. End it in .html, .md, or .json for a Perfetto trace.")
        elif not shared.profiles:
            raise BadRequest("This run has no profiles to make a trace of. Name some with --profile.")
        elif output.exists() and output.stat().st_size and not is_trace(output):
            # `report profile.json` is an easy slip, and would destroy the recording.
            raise BadRequest(f"{output} exists and is not a trace that `report` wrote. Choose another name.")
        else:
            write_trace(file, shared.profiles)
