"""A provider that needs no build is one entry in `DEVICES`."""

import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version

from ort_bisect.suspects.reach import reaches_wheel
from ort_builds.cache.entries import Cache
from ort_builds.errors import Unavailable
from ort_builds.index.catalog import Catalog
from ort_builds.source import BuildSettings
from ort_builds.source.recipe import Recipe
from ort_builds.source.tools.choice import choose_toolchain
from ort_builds.user_packages.installed_ort import InstalledOrt
from ort_common.devices import COREML, CPU, CUDA, DEVICES, DIRECTML, TENSORRT
from ort_common.system import IS_WINDOWS

WITH_ANOTHER_DEVICE = """
from ort_common import devices
devices.DEVICES["azure"] = devices.Device("azure", "AzureExecutionProvider", devices.CPU)
from ort_bisect.cli import main
main()
"""


def test_the_command_line_offers_a_new_device():
    command = [sys.executable, "-c", WITH_ANOTHER_DEVICE, "doctor", "--help"]
    assert "cpu|cuda|tensorrt|directml|coreml|azure" in subprocess.check_output(command, text=True)


def test_a_new_device_gets_its_own_package(tmp_path, monkeypatch):
    monkeypatch.setattr("ort_common.system.NAME", "Windows")
    assert Catalog(Cache(tmp_path), DIRECTML).package == "onnxruntime-directml"
    installed = InstalledOrt(tmp_path, "onnxruntime-directml", Version("1.20.0"), (3, 10))
    assert [device for device in DEVICES.values() if installed.runs_on(device)] == [CPU, DIRECTML]


@pytest.mark.parametrize("path", ["onnxruntime/core/providers/dml/a.cpp", "cmake/onnxruntime_providers_dml.cmake"])
def test_a_new_devices_source_reaches_only_its_wheel(path):
    assert [device for device in DEVICES.values() if reaches_wheel(path, device)] == [DIRECTML]


def test_a_new_device_is_not_built_without_its_provider(tmp_path):
    settings = BuildSettings(Path(sys.executable), DIRECTML)
    with pytest.raises(Unavailable, match="how to add DmlExecutionProvider"):
        choose_toolchain(Recipe.of(settings), settings.python, Cache(tmp_path)).check()


def test_a_tensorrt_build_serves_cuda_and_not_the_cpu():
    assert [device for device in DEVICES.values() if device.runs_on_builds_for(TENSORRT)] == [CUDA, TENSORRT]
    assert [device for device in DEVICES.values() if device.runs_on_builds_for(CUDA)] == [CUDA]


@pytest.mark.parametrize(("device", "kind"), [(CPU, "cc826f8918614337"), (CUDA, "4b9b8f10b577c450")])
def test_builds_in_earlier_caches_and_folders_keep_their_kind(device, kind):
    assert Recipe(device).kind({"python": "3.10"}) == kind
    assert Recipe(CPU, build_command="make").kind({"python": "3.10"}) == "fbbcf1baaece38bd"


def test_another_systems_device_is_refused_at_once(product):
    device = COREML if IS_WINDOWS else DIRECTML
    refused = product("run", "1.20.1", "1.21.0", "--releases-only", f"--device={device}", status=2)
    assert f"--device {device} is for {device.systems[0]}, and this is" in refused.stderr
