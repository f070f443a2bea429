import subprocess
import uuid
import zipfile

import pytest

from ort_builds.cache.entries import Cache
from ort_builds.environments.environment import Environments
from ort_builds.index.catalog import Catalog
from ort_builds.installing.pythons import find_python
from private_server import files_with_the_password, private_server


@pytest.mark.wheels
def test_a_package_from_a_url_is_installed_and_its_password_is_not_cached(tmp_path):
    name, cache = f"tiny{uuid.uuid4().hex}", Cache.default()
    with zipfile.ZipFile(tmp_path / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.dist-info/RECORD", "")
    with private_server(tmp_path) as url:
        packages = [f"{name} @ {url}/{name}-1-py3-none-any.whl"]
        (layer,) = Environments(Catalog(cache), find_python((3, 10), cache), packages).layers()
    subprocess.run([layer.scripts / "python", "-c", "import tiny"], check=True)
    (pins,) = [file for file in cache.root.glob("pins/*/pins.txt") if name in file.read_text()]
    assert files_with_the_password(pins.parent) + files_with_the_password(layer.cache_entry) == []
