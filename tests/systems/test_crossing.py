"""What one system stored opens on any other. `tests/report/test_old_runs.py` opens what Linux stored."""

import json
import re
import shutil
import zipfile

import onnx
import pytest

from ort_bisect.share.models import require_weights_beside
from ort_bisect.share.paths import without_paths
from ort_bisect.share.redaction import Redactor
from ort_harness.program.printed import without_incidental
from ort_profiles.errors import BadData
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


@pytest.mark.parametrize("home", [r"C:\Users\Zelda Quorn", "c:/users/Zelda Quorn", "/Users/zelda.quorn"])
def test_the_owner_of_a_home_folder_is_hidden_in_names_too(home):
    redactor = Redactor(paths=json.dumps([rf"{home}\a.onnx"]))
    name = "zelda.quorn_conv" if "." in home else "quorn_and_Zelda_conv"
    assert not re.search("zelda|quorn", redactor.name(name), re.IGNORECASE)


@pytest.mark.parametrize("location", ["/etc/key", r"\Users\key", "C:key", r"..\key"])
def test_weights_outside_a_models_folder_are_refused_however_windows_spells_that(tmp_path, location):
    weight = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
    weight.external_data.add(key="location", value=location)
    with pytest.raises(BadData, match="outside its folder"):
        require_weights_beside(onnx.ModelProto(graph=onnx.GraphProto(initializer=[weight])), tmp_path / "a.onnx")


def test_a_printed_path_of_the_environment_is_no_output_although_it_has_spaces():
    one, other = (rf"using C:\Users\Ada Quorn\{name}\Lib\site-packages\onnxruntime" for name in ("ab", "cd"))
    assert without_incidental(one) == without_incidental(other) == r"using <environment>\onnxruntime"
