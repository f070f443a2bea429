"""Indexes and downloads, against a server on loopback."""

import hashlib
import os
import platform
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ort_builds.cache.entries import Cache
from ort_builds.credentials import without_credentials
from ort_builds.environments.environment import Environments
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.index.catalog import Catalog, wheel_for
from ort_builds.index.settings import IndexConfig
from ort_builds.index.wheels import built_from
from ort_builds.installing.pythons import find_python
from ort_builds.nvidia.libraries import cuda_requirements, linked_libraries
from ort_common.devices import CUDA

NAMES = [f"onnxruntime-{version}-py3-none-any.whl" for version in ("1.9.0", "1.10.0", "1.11.0.dev20220101")]
OLD_SYSTEMS, NEW_SYSTEMS = (
    f"onnxruntime-1.13.1-cp310-cp310-manylinux_2_{glibc}_{platform.machine()}.whl" for glibc in (17, 27)
)


class Index(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.send_error(403) if "private" in self.path else super().do_GET()

    def log_message(self, *_):
        pass


def publish(folder, *names, attributes=""):
    with (folder / "index.html").open("a") as page:
        for name in names:
            (folder / name).write_text(name)
            page.write(f'<a href="{name}#sha256={hashlib.sha256(name.encode()).hexdigest()}" {attributes}>{name}</a>')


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
    publish(folder, *NAMES, "onnxruntime-1.12.0-cp310-cp310-win_amd64.whl")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Index, directory=folder.parent))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def catalog(tmp_path):
    return lambda *wheels: Catalog(Cache(tmp_path / "cache"), more_wheels=wheels)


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


@pytest.mark.parametrize("order", [(OLD_SYSTEMS, NEW_SYSTEMS), (NEW_SYSTEMS, OLD_SYSTEMS)])
def test_the_wheel_is_the_one_that_pip_takes_whatever_is_cached(index, catalog, monkeypatch, order):
    def chosen(source):
        return wheel_for(source.releases[Version("1.13.1")], (3, 10))

    publish(index.folder, *order)
    online = catalog()
    online.fetch(next(wheel for wheel in online.releases[Version("1.13.1")] if wheel.filename == OLD_SYSTEMS))
    assert online.fetch(chosen(catalog())).name == NEW_SYSTEMS
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert chosen(catalog()).filename == NEW_SYSTEMS


def test_a_copy_of_the_index_gives_the_same_wheel_and_no_nightly(index, catalog, monkeypatch):
    publish(index.folder, OLD_SYSTEMS, NEW_SYSTEMS)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    copy = catalog(str(index.folder))
    assert wheel_for(copy.releases[Version("1.13.1")], (3, 10)).filename == NEW_SYSTEMS
    assert [wheel.filename for wheel in copy.prebuilt((3, 10))] == [NAMES[2]]


def test_what_is_yanked_serves_only_when_it_is_named(index, catalog):
    publish(index.folder, OLD_SYSTEMS)
    publish(index.folder, NEW_SYSTEMS, "onnxruntime-1.14.0-py3-none-any.whl", attributes='data-yanked=""')
    mine = catalog()
    assert list(map(str, mine.releases)) == ["1.9.0", "1.10.0", "1.13.1"]
    assert wheel_for(mine.releases[Version("1.13.1")], (3, 10)).filename == OLD_SYSTEMS
    assert mine.fetch(wheel_for(mine.nameable_releases[Version("1.14.0")], (3, 10))).exists()


@pytest.mark.parametrize("damage", [lambda text: text[:9], str.upper], ids=["cut off", "changed"])
def test_a_damaged_download_is_fetched_again(index, catalog, monkeypatch, damage):
    mine = catalog()
    listed = mine.releases[Version("1.9.0")][0]
    path = mine.fetch(listed)
    for wheel in (listed, mine.newest("onnxruntime", SpecifierSet(), (3, 10))):
        path.write_text(damage(NAMES[0]))
        assert mine.fetch(wheel).read_text() == NAMES[0]
    path.write_text(damage(NAMES[0]))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(Unavailable, match="is damaged, and the index cannot be used"):
        catalog().fetch(catalog().releases[Version("1.9.0")][0])


@pytest.mark.parametrize("path", ["private", "missing"])
@pytest.mark.parametrize(
    "url",
    [
        "http://me:SECRET@{host}/{path}",
        "http://SECRET@{host}/{path}",
        "http://me:SECRET/SECRET@{host}/{path}",
        "http://{host}/{path}?token=SECRET",
        "http://{host}/{path}#SECRET",
    ],
)
def test_a_token_is_never_said(index, catalog, monkeypatch, caplog, url, path):
    url, said = url.format(host=index.url.removeprefix("http://"), path=path), []
    for feeds in ([url], []):
        try:
            mine = catalog(*feeds)
            said += [str(mine.releases), mine.offline or ""]
        except (Unavailable, BadCandidate) as error:
            said.append(str(error))
        monkeypatch.setenv("PIP_INDEX_URL", url)
    assert "SECRET" not in f"{said} {caplog.text}"
    assert path == "missing" or f"{index.url}/private" in said[0]


def test_credentials_leave_a_sentence_and_the_rest_stays():
    text = "cannot fetch `https://a:b@host/x?sig=a.b&c=d`: no. Try (http://host:80/r@v1#key), or file:///w?x."
    assert without_credentials(text) == "cannot fetch `https://host/x`: no. Try (http://host:80/r@v1), or file:///w."


def test_a_feed_may_have_a_token_in_its_query(index, catalog):
    assert [wheel.filename for wheel in catalog(f"{index.url}/?token=1").prebuilt((3, 10))] == [NAMES[2]]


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
    assert wanted <= set(cuda_requirements(linked, {}))


@pytest.mark.wheels
def test_an_old_gpu_wheel_names_its_libraries_only_in_a_script():
    catalog = Catalog(Cache.default(), CUDA)
    wheel = catalog.fetch(wheel_for(catalog.releases[Version("1.13.1")], (3, 10)))
    environment = Environments(catalog, find_python((3, 10), catalog.cache)).create(wheel)
    assert {"libcudart.so.11.0", "libcudnn.so.8"} <= linked_libraries(environment)
