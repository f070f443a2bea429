"""A damaged environment is made again, so that no candidate is blamed for it."""

import os
import subprocess

import pytest

from ort_builds.cache.entries import Cache
from ort_builds.environments.environment import Environments
from ort_builds.index.catalog import Catalog
from ort_builds.installing.pythons import find_python


@pytest.fixture(scope="module")
def installed(tmp_path_factory, official_wheel):
    """In a cache of its own, which takes its wheels from the shared one."""
    shared, python = Catalog(Cache.default()), find_python((3, 10), Cache.default())
    wheel = official_wheel("1.21.0")
    Environments(shared, python).create(wheel)
    own = Cache(tmp_path_factory.mktemp("cache"))
    return Environments(Catalog(own, more_wheels=[str(shared.cache.root / "downloads")]), python), wheel


def works(environment):
    return subprocess.run([environment.python, "-c", "import onnxruntime"], capture_output=True).returncode == 0


def spoil_in_place(path):
    with path.open("r+b") as file:
        file.write(b"rubbish!")


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 1000), spoil_in_place])
def test_a_damaged_library_is_put_back(installed, tmp_path, damage):
    environments, wheel = installed
    environment = environments.create(wheel)
    (library,) = environment.binaries("onnxruntime_pybind11_state*")
    (tmp_path / "as in another environment").hardlink_to(library)
    damage(library)
    assert not works(environment)
    assert works(environments.create(wheel))


def test_repair_finds_damage_that_leaves_size_and_time_alone(installed):
    environments, wheel = installed
    environment = environments.create(wheel)
    (environment.root / "added by the workload").touch()
    assert not environments.repair(wheel)
    library = environment.binaries("onnxruntime_pybind11_state*")[0]
    before = library.stat()
    spoil_in_place(library)
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not works(environments.create(wheel))
    assert environments.repair(wheel)
    assert works(environment)
