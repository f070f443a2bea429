"""Nsight Systems' own `.nsys-rep` format, which only `nsys` can read."""

import subprocess
from pathlib import Path

from ort_common.children import run_child
from ort_profiles.errors import BadData, StoreUnavailable
from ort_profiles.importers.nsight import NsightExport
from ort_profiles.nsys import HOW_TO_GET_NSYS, find_nsys


class NsightReport(NsightExport):
    @staticmethod
    def recognises(head: bytes) -> bool:
        return head.startswith(b"NVIDIA Tegra Profiler Report")

    def _export(self, scratch: Path) -> Path:
        nsys = find_nsys()
        if nsys is None:
            raise StoreUnavailable(
                f"Reading {self.file.path} needs Nsight Systems. {HOW_TO_GET_NSYS} Or run `nsys export --type sqlite` "
                "where it was recorded, and import that file."
            )
        report = super()._export(scratch.with_suffix(".nsys-rep")).absolute()
        exported = run_child(
            [nsys, "export", "--type=sqlite", "--quiet=true", f"--output={scratch}", report],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if exported.returncode or not scratch.exists():
            raise BadData(
                f"nsys could not export {self.file.path}: {exported.stdout.strip()[-500:]}\n"
                "The file may be cut off, or need a newer nsys."
            )
        return scratch
