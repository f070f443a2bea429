"""`--packages-from`, with the files that people really have. The packages are tiny wheels in a folder."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
from packaging.tags import platform_tags
from packaging.version import Version
from uv import find_uv_bin

from ort_bisect.candidates.candidate import Needs, Target
from ort_bisect.candidates.installer import open_installer
from ort_bisect.errors import BadRequest
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_builds.cache.entries import Cache, file_sha256
from ort_builds.environments.environment import Environments
from ort_builds.errors import BadCandidate
from ort_builds.index.catalog import Catalog
from ort_builds.installing.pythons import find_python
from ort_builds.user_packages.lists import TOML_LOCKS
from ort_builds.user_packages.packages import UsersPackages
from ort_common.system.layout import SCRIPTS, SITE_PACKAGES

# The least that builds a project, so that no backend is downloaded.
BACKEND = """
import locale, os, zipfile
def build_editable(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/mine-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("mine.pth", os.path.abspath("src").encode(locale.getpreferredencoding()))
        wheel.writestr("mine-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: mine\\nVersion: 1\\n")
        wheel.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("mine-1.dist-info/RECORD", "")
    return "mine-1-py3-none-any.whl"
build_wheel = build_editable
"""
PROJECT = """
[project]
name = "mine"
version = "1"
requires-python = ">=3.10,<3.12"
dependencies = ["tiny", "onnxruntime==0.1"]
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
LISTS = {
    "uv.lock": """
        version = 1
        requires-python = ">=3.10"
        [[package]]
        name = "mine"
        version = "1"
        source = { editable = "." }
        dependencies = [{ name = "tiny" }, { name = "onnxruntime" }, { name = "absent", marker = "os_name == 'z'" }]
        [[package]]
        name = "tiny"
        version = "1"
        source = { registry = "../wheels" }
        [[package]]
        name = "onnxruntime"
        version = "0.1"
        source = { registry = "../wheels" }
        [[package]]
        name = "absent"
        version = "1"
        source = { registry = "../wheels" }
    """,
    "poetry.lock": """
        [[package]]
        name = "Tiny"
        version = "1"
        dependencies = { absent = { version = "*", markers = "os_name == 'z'" }, onnxruntime = "*" }
        [[package]]
        name = "onnxruntime"
        version = "0.1"
        [[package]]
        name = "absent"
        version = "1"
        [[package]]
        name = "absent-too"
        version = "1"
        groups = ["main", "dev"]
        markers = { main = "os_name == 'z'", dev = "os_name == 'java'" }
    """,
    "pylock.toml": """
        lock-version = "1.0"
        created-by = "hand"
        default-groups = ["default"]
        [[packages]]
        name = "tiny"
        version = "1"
        marker = '"default" in dependency_groups and python_version == "3.10"'
        wheels = [{ path = "../wheels/tiny-1-py3-none-any.whl", hashes = { sha256 = "0" } }]
        [[packages]]
        name = "tiny"
        version = "2"
        marker = 'python_version != "3.10"'
        wheels = [{ path = "../wheels/tiny-2-py3-none-any.whl", hashes = { sha256 = "0" } }]
        [[packages]]
        name = "absent"
        marker = '"gpu" in extras'
        directory = { path = "absent" }
        [[packages]]
        name = "onnxruntime-gpu"
        version = "0.1"
        sdist = { path = "../wheels/onnxruntime_gpu-0.1.tar.gz", hashes = { sha256 = "0" } }
        [[packages]]
        name = "mine"
        directory = { path = "." }
    """,
    "Pipfile.lock": json.dumps(
        {
            "default": {
                "tiny": {"version": "==1"},
                "onnxruntime": {"version": "==0.1"},
                "absent": {"version": "==1", "markers": "os_name == 'z'"},
                "mine": {"editable": True, "path": "."},
            }
        }
    ),
}


def write_wheel(folder, name, version, requires="", tag="py3-none-any"):
    path, about = folder / f"{name}-{version}-{tag}.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(
            f"{name}.py", f"version = '{version}'\ndef main(): import onnxruntime as o; print(o.__version__)"
        )
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        wheel.writestr(f"{about}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        wheel.writestr(f"{about}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main")
        wheel.writestr(f"{about}/RECORD", "")
    return path


@pytest.fixture(scope="module", autouse=True)
def local_index(tmp_path_factory, official_wheel):
    """With three releases, so that no made-up name is looked up elsewhere. numpy and nvtx come from the cache."""
    index, cache = tmp_path_factory.mktemp("index"), Cache.default()
    wheels = [official_wheel(release) for release in ("1.14.0", "1.20.1", "1.21.0")]
    Environments(Catalog(cache), find_python((3, 10), cache)).layers()
    wheels += cache.root.glob("downloads/*/numpy-1.26.4-cp310-*.whl")
    for wheel in wheels:
        (page := index / wheel.name.partition("-")[0] / "index.html").parent.mkdir(exist_ok=True)
        with page.open("a") as file:
            file.write(f'<a href="{wheel.as_uri()}">{wheel.name}</a>')
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UV_DEFAULT_INDEX", index.as_uri())
        yield


@pytest.fixture
def project(product):
    wheels, folder = product.folder / "wheels", product.folder / "project"
    wheels.mkdir()
    for version in ("1", "2"):
        write_wheel(wheels, "tiny", version, "Requires-Dist: onnxruntime>=0.1\n")
    (folder / "src").mkdir(parents=True)
    (folder / "src" / "mine.py").write_text("version = 'mine'")
    (folder / "backend.py").write_text(BACKEND)
    (folder / "pyproject.toml").write_text(PROJECT)
    return folder


def install(path, *releases, python="3.10", packages=(), wheels=()):
    """The Python of each release, and the notes."""
    notes, options = Notes(), Options(device="cpu", python=python, packages_from=path, wheels=list(map(str, wheels)))
    with open_installer(options, Progress(), notes, releases) as installer:
        targets = installer.sources.pythons.for_comparing([installer.sources.candidate(each) for each in releases])
        targets = [Target(each.candidate, each.python, Needs(packages)) for each in targets]
        return [installer.runtime(target).python for target in targets], notes.texts


def packages_of(path, notes):
    catalog = Catalog(Cache.default(), more_wheels=[str(path.parents[1] / "wheels")])
    return UsersPackages(path, None, catalog, notes.append)


def resolved(packages):
    return packages.resolve(find_python((3, 10), Cache.default()), prefers_numpy_1=False)


def evaluate(python, imports, values):
    return subprocess.check_output([python, "-c", f"import {imports}; print({values})"], text=True).split()


def make_environment(folder, *wheels):
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", find_python((3, 10), Cache.default()).path, folder], check=True)
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "-p", folder, "--no-deps", *wheels], check=True)
    return folder


def test_a_requirements_file_as_people_save_it(project):
    digest = file_sha256(project.parent / "wheels" / "tiny-1-py3-none-any.whl")
    (project / "more").mkdir()
    (project / "more" / "limits.txt").write_text("tiny<2\nonnxruntime==0.1\n")
    (project / "more" / "base.txt").write_text("-c limits.txt\nONNXRuntime_GPU==0.1  # ours\npkg_resources==0.0.0\n")
    lines = ["-f ../wheels", "-r more/base.txt", "-e .", f"tiny==1 \\\n  --hash=sha256:{digest}", "gone; os_name=='z'"]
    (project / "my requirements.txt").write_text("\n".join(lines), encoding="utf-16", newline="\r\n")
    (python,), _ = install(project / "my requirements.txt", "1.21.0")
    values = "tiny.version, mine.version, onnxruntime.__version__"
    assert evaluate(python, "tiny, mine, onnxruntime", values) == ["1", "mine", "1.21.0"]
    assert subprocess.check_output([python.with_name("tiny")], text=True) == "1.21.0\n"


@pytest.mark.parametrize(
    ("lock", "named"), [*((name, name) for name in LISTS), *((name, "pyproject.toml") for name in TOML_LOCKS)]
)
def test_a_lock_file_gives_its_versions_and_its_project(project, lock, named):
    (project / lock).write_text(LISTS[lock])
    versions = resolved(packages_of(project / named, [])).versions
    assert (versions["tiny"], set(versions)) == ("1", {"tiny", "mine"})


@pytest.mark.parametrize(
    ("lock", "text"),
    [
        ("uv.lock", LISTS["uv.lock"].replace('"mine"', '"renamed"')),
        ("pylock.toml", 'packages = [{ name = "tiny", version = "1" }]'),
    ],
    ids=["renamed", "invalid"],
)
def test_a_lock_that_its_own_tool_refuses_still_gives_its_versions(project, lock, text):
    (project / lock).write_text(text)
    assert resolved(packages_of(project / "pyproject.toml", [])).versions["tiny"] == "1"


def test_a_lock_that_does_not_fit_its_project_is_passed_over_with_a_note(project):
    (project / "uv.lock").write_text(LISTS["uv.lock"])
    (project / "pyproject.toml").write_text(PROJECT.replace('"tiny"', '"tiny>1"'))
    found = resolved(packages_of(project / "pyproject.toml", notes := []))
    found.layer()
    assert found.versions["tiny"] == "2"
    assert "uv.lock does not fit pyproject.toml" in notes[0]


def test_a_project_that_cannot_be_built_still_gives_its_dependencies_and_its_python(project):
    (project / "backend.py").write_text("raise SystemExit(1)")
    packages = packages_of(project / "pyproject.toml", notes := [])
    assert packages.suited({(3, 10), (3, 11), (3, 12)}) == {(3, 11)}
    (site,) = resolved(packages).layer().site_folders
    assert [path.name for path in site.glob("*.dist-info")] == ["tiny-2.dist-info"]
    assert "only its dependencies" in notes[0]


def test_the_python_is_one_for_which_the_pins_have_wheels(project):
    wheel = write_wheel(project, "old", "1", tag=f"cp310-cp310-{next(platform_tags())}")
    (project / "requirements.txt").write_text(f"-f {wheel.parent.as_uri()}\nold==1")
    assert packages_of(project / "requirements.txt", []).suited({(3, 9), (3, 10), (3, 11)}) == {(3, 10)}


def test_a_freeze_of_a_conda_environment_gives_the_names(project):
    (project / "frozen.txt").write_text("tiny @ file:///croot/tiny_1644875935023/work\n")
    assert resolved(packages_of(project / "frozen.txt", [])).versions == {"tiny": "2"}


def test_numpy_is_the_users_unless_a_release_would_crash_with_it(project):
    (project / "requirements.txt").write_text(write_wheel(project, "numpy", "2.0.1").as_uri())
    packages, python = packages_of(project / "requirements.txt", []), find_python((3, 10), Cache.default())
    for_new = Environments(Catalog(Cache.default()), python, users=packages, oldest=Version("1.19.0"))
    assert for_new.numpy_version == "2.0.1"
    (old,), notes = install(project / "requirements.txt", "1.14.0")
    assert evaluate(old, "numpy", "numpy.__version__") == ["1.26.4"]
    assert "numpy 2.0.1" in notes[0]


def test_an_environment_gives_its_python_its_packages_and_installed(project, official_wheel):
    tiny = project.parent / "wheels" / "tiny-1-py3-none-any.whl"
    own = make_environment(project / ".venv", official_wheel("1.20.1"), tiny)
    extra = str(write_wheel(project, "extra", "1", "Requires-Dist: tiny\n"))
    (python,), notes = install(own, "1.21.0", python=None, packages=(extra,), wheels=[tiny.parent])
    values = "onnxruntime.__version__, tiny.version, sys.version_info[1]"
    assert (evaluate(python, "sys, extra, tiny, onnxruntime", values), notes) == (["1.21.0", "1", "10"], [])
    assert subprocess.check_output([python.with_name("tiny")], text=True) == "1.21.0\n"

    with open_installer(Options(device="cpu", packages_from=own), Progress(), Notes()) as installer:
        assert [installer.sources.candidate(each).name for each in ("installed", "latest")] == ["1.20.1", "1.21.0"]
    newer = write_wheel(project, "onnxruntime", "1.27.0", tag="py311-none-any")
    with pytest.raises(BadRequest, match="which your environment has"):
        install(own, str(newer), python=None)


def test_installed_is_a_copy_where_the_build_on_path_is_no_release(tmp_path, official_wheel, monkeypatch):
    own = make_environment(tmp_path / "env", official_wheel("1.21.0"))
    (start,) = own.glob(f"{SITE_PACKAGES}/onnxruntime/__init__.py")
    text = start.read_text()
    start.unlink()  # uv links it to its own cache.
    start.write_text(f"{text}\nmark = 'patched'")
    monkeypatch.setenv("PATH", str(own / SCRIPTS), prepend=os.pathsep)
    (python,), notes = install(None, "installed", python=None)
    assert evaluate(python, "onnxruntime", "onnxruntime.mark") == ["patched"]
    assert "a copy of it was measured" in notes[0]


def test_installed_needs_an_onnx_runtime(monkeypatch, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    with pytest.raises(BadCandidate, match="which has none"):
        install(tmp_path / "env", "installed")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("requirements.txt", "tiny=1", "tiny=1"),
        ("requirements.txt", "-r gone.txt", r"gone\.txt"),
        ("poetry.lock", "[[package]", "cannot be read"),
        ("pylock.toml", 'lock-version = "1.0"', "created-by"),
        ("Pipfile.lock", "[]", "not laid out"),
        ("workload.toml", "seconds = 1", r"no pyproject\.toml"),
        ("environment.yml", "", "conda environment's folder"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadCandidate, match=words):
        install(tmp_path / name, "1.21.0")


@pytest.mark.parametrize("given", ["requirements.txt", "-r requirements.txt"])
def test_a_list_given_as_one_package_gets_advice(given):
    with pytest.raises(BadCandidate, match=r"give --packages-from requirements\.txt$"):
        install(None, "1.21.0", packages=(given,))
