"""What one system stored opens on any other. `tests/report/test_old_runs.py` opens what Linux stored."""

import shutil
import zipfile

import pytest

from ort_bisect.share.paths import without_paths
from recordings import DATA, Cli


def test_a_store_from_windows_is_shared_without_its_paths(tmp_path):
    """`shrink` wrote it under Wine, in C:\\users\\zq7user\\My Models."""
    ours, theirs, bundle = Cli(tmp_path / "ours.db"), Cli(tmp_path / "theirs.db"), tmp_path / "shared.zip"
    shutil.copyfile(DATA / "stored/from-windows.db", ours.db)
    ours("bundle", bundle)
    with zipfile.ZipFile(bundle) as archive:
        shared = b"".join(map(archive.read, archive.namelist()))
    assert b"Windows 10" in shared
    assert not [word for word in (b"zq7user", b"My Models", b"AppData") if word in shared]
    theirs("import", bundle)
    assert theirs.value("SELECT count(*) FROM sample") == ours.value("SELECT count(*) FROM sample") > 0


@pytest.mark.parametrize("start", [r"C:\Users", "c:/users", r"\Users", r"\home", r"\\server\share", "..", "~"])
def test_a_windows_path_in_a_text_is_hidden(start):
    assert without_paths(rf"cannot open {start}\zq7user\My Models\a.onnx here", "?") == "cannot open ? here"
