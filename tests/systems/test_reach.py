"""Which commits can matter depends on the system and the device."""

import pytest

from ort_bisect.suspects.reach import is_ever_built, is_for_other_hardware
from ort_common import system
from ort_common.devices import COREML, CPU, DIRECTML


@pytest.mark.parametrize(
    ("name", "built"), [("Linux", ["posix"]), ("Windows", ["windows"]), ("macOS", ["posix", "apple"])]
)
def test_each_system_builds_its_own_platform_folders(monkeypatch, name, built):
    monkeypatch.setattr(system, "NAME", name)
    folders = ["posix", "windows", "apple", "android"]
    assert [each for each in folders if is_ever_built(f"onnxruntime/core/platform/{each}/env.cc")] == built


@pytest.mark.parametrize(
    ("words", "name", "device"),
    [
        ("#ifdef _WIN32", "Windows", CPU),
        ("#if defined(__APPLE__)", "macOS", CPU),
        ("[DML EP] Fuse more nodes", "Windows", DIRECTML),
        ("onnxruntime/core/providers/coreml/model/model.mm", "macOS", COREML),
    ],
)
def test_words_for_a_system_or_provider_count_only_there(monkeypatch, words, name, device):
    monkeypatch.setattr(system, "NAME", "Linux")
    assert is_for_other_hardware(words, CPU)
    monkeypatch.setattr(system, "NAME", name)
    assert not is_for_other_hardware(words, device)
