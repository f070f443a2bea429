"""One module for each file format. To add one, subclass `Importer` and list it here."""

from ort_profiles.errors import BadData
from ort_profiles.importers.base import Importer, open_content
from ort_profiles.importers.nsight import NsightExport
from ort_profiles.importers.nsight_report import NsightReport
from ort_profiles.importers.ort_json import OrtJson
from ort_profiles.records import ProfileFile

IMPORTERS: tuple[type[Importer], ...] = (OrtJson, NsightExport, NsightReport)


def importer_for(file: ProfileFile) -> type[Importer]:
    with open_content(file.path) as content:
        head = content.read(4096)
    for importer in IMPORTERS:
        if importer.recognises(head):
            return importer
    if not head.strip():
        raise BadData(
            f"{file.path} is empty. ORT writes its profile only when the session's end_profiling() is called."
        )
    raise BadData(f"{file.path} is not an ORT profile (JSON), an Nsight export (SQLite) or an Nsight report.")
