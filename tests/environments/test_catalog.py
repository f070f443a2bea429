"""Indexes and downloads, against a server on loopback."""

import hashlib
import os
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from packaging.version import Version

from ort_builds.cache import Cache
from ort_builds.catalog import Catalog, wheel_for
from ort_builds.cuda import cuda_requirements, linked_libraries
from ort_builds.environments import Environments
from ort_builds.errors import Unavailable
from ort_builds.index_config import IndexConfig
from ort_builds.pythons import find_python
from ort_builds.wheels import built_from

NAMES = [f"onnxruntime-{version}-py3-none-any.whl" for version in ("1.9.0", "1.10.0", "1.11.0.dev20220101")]


@pytest.fixture
def no_settings(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def index(tmp_path, monkeypatch, no_settings):
    folder = tmp_path / "index" / "onnxruntime"
    folder.mkdir(parents=True)
    links = []
    for name in [*NAMES, "onnxruntime-1.12.0-cp310-cp310-win_amd64.whl"]:
        (folder / name).write_text(name)
        links.append(f'<a href="{name}#sha256={hashlib.sha256(name.encode()).hexdigest()}">{name}</a>')
    (folder / "index.html").write_text("".join(links))
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def catalog(tmp_path):
    return lambda *wheels: Catalog(Cache(tmp_path / "cache"), gpu=False, more_wheels=wheels)


def test_releases_are_those_of_the_users_index_for_this_machine(index, catalog):
    assert list(map(str, catalog().releases)) == ["1.9.0", "1.10.0"]


def test_offline_the_cache_and_given_wheels_serve(index, catalog, tmp_path):
    online = catalog()
    online.fetch(next(iter(online.releases.values()))[0])
    index.shutdown()
    index.server_close()
    (tmp_path / "given").mkdir()
    (tmp_path / "given" / "onnxruntime-1.20.0-py3-none-any.whl").touch()
    offline = catalog(str(tmp_path / "given"))
    assert list(map(str, offline.releases)) == ["1.9.0", "1.20.0"]
    assert index.url in offline.offline


def test_a_broken_download_is_never_kept(index, catalog, tmp_path):
    mine = catalog()
    wheel = next(iter(mine.releases.values()))[0]
    (index.folder / wheel.filename).write_text("cut off")
    with pytest.raises(Unavailable, match="checksum"):
        mine.fetch(wheel)
    assert not list((tmp_path / "cache").glob("downloads/*/*"))
    (index.folder / wheel.filename).write_text(wheel.filename)
    assert mine.fetch(wheel).read_text() == wheel.filename


def test_a_feed_gives_nightlies(index, catalog):
    assert [wheel.filename for wheel in catalog(index.url).prebuilt((3, 10))] == [NAMES[2]]


def test_a_build_with_a_releases_number_is_not_that_release(index, catalog, tmp_path):
    (tmp_path / "onnxruntime-1.10.0-1-py3-none-any.whl").touch()
    mine = catalog(str(tmp_path))
    assert all(wheel.url for wheels in mine.releases.values() for wheel in wheels)
    assert "onnxruntime-1.10.0-1-py3-none-any.whl" in [wheel.filename for wheel in mine.prebuilt((3, 10))]


def test_variables_beat_files_and_uv_beats_pip(no_settings, tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = file:///pip\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert IndexConfig.read().index == "file:///pip"
    (tmp_path / "config" / "uv").mkdir(parents=True)
    (tmp_path / "config" / "uv" / "uv.toml").write_text('[[index]]\nurl = "file:///uv"\ndefault = true\n')
    assert IndexConfig.read().index == "file:///uv"
    monkeypatch.setenv("PIP_INDEX_URL", "file:///variable")
    assert IndexConfig.read().index == "file:///variable"


def test_a_half_made_entry_is_made_again(tmp_path):
    def fail(folder):
        (folder / "half").mkdir(parents=True)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Cache(tmp_path).filled("environments", "one", fail)
    assert not (Cache(tmp_path).filled("environments", "one", lambda folder: folder.mkdir()) / "half").exists()


def test_a_missing_python_is_installed_and_a_broken_shim_passed_over(tmp_path, monkeypatch):
    (tmp_path / "python3.9").write_text("#!/bin/sh\nexit 127\n")
    (tmp_path / "python3.9").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    python = find_python((3, 9), Cache.default())
    assert python.path.is_relative_to(Cache.default().root)
    assert subprocess.check_output([python.path, "--version"], text=True).startswith("Python 3.9.")


def test_wheels_from_1_17_name_their_commit(official_wheel):
    assert built_from(official_wheel("1.13.1")) is None
    assert built_from(official_wheel("1.20.1")).startswith("5c1b7cc")


@pytest.mark.parametrize(
    ("linked", "wanted"),
    [
        ({"libcudart.so.11.0", "libcudnn.so.8"}, {"nvidia-cublas-cu11", "nvidia-cudnn-cu11==8.*"}),
        ({"libcudart.so.12", "libcudnn.so.9"}, {"nvidia-cuda-runtime-cu12", "nvidia-cudnn-cu12==9.*"}),
        ({"libcudart.so.13"}, {"nvidia-cudnn-cu13==9.*"}),
    ],
)
def test_cuda_packages_follow_what_the_wheel_links_to(linked, wanted):
    assert wanted <= set(cuda_requirements(linked, tensorrt=False))


def test_an_old_gpu_wheel_names_its_libraries_only_in_a_script():
    catalog = Catalog(Cache.default(), gpu=True)
    wheel = catalog.fetch(wheel_for(catalog.releases[Version("1.13.1")], (3, 10)))
    environment = Environments(catalog, find_python((3, 10), catalog.cache)).create(wheel)
    assert {"libcudart.so.11.0", "libcudnn.so.8"} <= linked_libraries(environment)
