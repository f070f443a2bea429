"""A mistyped release gets the nearest ones, and starts no clone."""

import pytest

from ort_bisect.candidates.installer import open_installer
from ort_bisect.candidates.spelling import is_meant_as_release
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_builds.errors import BadCandidate


@pytest.fixture
def open_with(tmp_path, monkeypatch):
    for version in ("1.17.1", "1.17.3", "1.20.1", "1.21.0", "1.30.0"):
        (tmp_path / f"onnxruntime-{version}-py3-none-any.whl").touch()
    (tmp_path / "onnxruntime").mkdir()
    (tmp_path / "onnxruntime" / "index.html").touch()
    monkeypatch.setenv("UV_DEFAULT_INDEX", tmp_path.as_uri())
    monkeypatch.setenv("ORT_BISECT_CACHE", str(tmp_path / "cache"))
    options = Options(device="cpu", wheels=[str(tmp_path)], repo=(tmp_path / "remote.git").as_uri())
    return lambda *named: open_installer(options, Progress(), Notes(), named)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("1.17.2", "Try 1.17.1 or 1.17.3"),
        ("1.2O.1", "Try 1.20.1"),
        ("1,21,0", "Try 1.21.0"),
        ("1.21.0.", "Try 1.21.0"),
        ("1.210", "Try 1.21.0.* 1.30.0"),
        ("v1.21.x", "Try 1.21.0"),
        ("1.99.0", "Try .*1.30.0"),
        ("model.onnx", "Write -w before it"),
        ("python3", "Write -- before the command"),
        ("lastest", "Did you mean `latest`"),
        ("Instaled", "Did you mean `installed`"),
    ],
)
def test_a_slip_is_caught_before_the_other_end_is_looked_up(open_with, typed, words):
    with pytest.raises(BadCandidate, match=words), open_with("main", typed):
        pass


def test_releases_may_be_spelt_as_pip_spells_them(open_with):
    with open_with() as installer:
        names = [installer.sources.candidate(text).name for text in ("onnxruntime==1.21.0", "v1.21", " latest ")]
    assert names == ["1.21.0", "1.21.0", "1.30.0"]


@pytest.mark.parametrize(
    "revision", ["main", "test", "rel-1.21.0", "v1.21.0~3", "v1.21.0^", "v1.21.0-12-gabcdef0", "1234567", "pr/13495"]
)
def test_revisions_go_to_the_repository(revision):
    assert not is_meant_as_release(revision)
