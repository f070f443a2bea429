"""`-- COMMAND`: Python programs with packages of their own, and C programs."""

import subprocess
import tarfile
import zipfile

import pytest

from models import EXAMPLES, LOADING_ORT, REGRESSIONS, ROUGHLY, gaps
from ort_common.system import IS_LINUX

MINOR = ["--device", "cpu", "--python", "3.10", "--figure", r"minor version (\d+)", "--min-effect", "2"]
HEAVIER = 1 if IS_LINUX else 5
"""Under Wine, a bare process takes a second and over 100 MB, so it takes more to double either."""


@pytest.fixture
def compile_against(product, runtime_of):
    def link(release, *flags):
        (library,) = runtime_of(release).root.glob("lib/*/site-packages/onnxruntime/capi/libonnxruntime.so*")
        (product.folder / "libonnxruntime.so.1").symlink_to(library)
        subprocess.run(["cc", EXAMPLES / "version.c", library, "-o", product.folder / "service", *flags], check=True)
        return "./service"

    return link


def test_a_c_program_linked_against_one_release_runs_on_each(product, compile_against):
    result = product.json("run", "1.20.0", "1.21.1", *MINOR, "--", compile_against("1.21.0"))
    assert gaps(result) == [("1.20.1", "1.21.0")]
    assert result["steps"][0]["ratio"] == pytest.approx(21 / 20)


def test_a_program_that_loads_another_library_is_refused(product, compile_against):
    program = compile_against("1.21.0", "-Wl,--disable-new-dtags,-rpath,$ORIGIN")
    assert "not the candidate's" in product("compare", "1.20.1", "1.21.0", *MINOR, "--", program, status=4).stderr


def test_an_old_release_takes_its_library_from_an_archive(product, compile_against):
    program = compile_against("1.21.0")
    source = (
        'const char *v(void) { return "1.14.0"; } void *base[] = {v, v}; void *OrtGetApiBase(void) { return base; }'
    )
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", product.folder / "old.so"], input=source.encode(), check=True
    )
    arguments = ["compare", "1.14.0", "1.21.0", *MINOR, "--archives", product.folder, "--", program]
    assert "onnxruntime-linux-x64-1.14.0.tgz" in product(*arguments, status=4).stderr
    with tarfile.open(product.folder / "onnxruntime-linux-x64-1.14.0.tgz", "w:gz") as archive:
        archive.add(product.folder / "old.so", "onnxruntime-linux-x64-1.14.0/lib/libonnxruntime.so.1.14.0")
    assert product.json(*arguments, status=1)["steps"][0]["ratio"] == pytest.approx(21 / 14)


def test_extra_packages_do_not_replace_the_candidate(product):
    with zipfile.ZipFile(product.folder / "mine-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("mine.py", "import onnxruntime, six\nprint('rate', 100 / int(onnxruntime.__version__[2:4]))")
        requires = "Requires-Dist: onnxruntime>=1.23\nRequires-Dist: six\n"
        wheel.writestr("mine-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: mine\nVersion: 1\n{requires}")
        wheel.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("mine-1.dist-info/RECORD", "")
    text = """
    command = "python -m mine"
    packages = ["mine-1-py3-none-any.whl"]
    figure = "rate (.*)"
    higher_is_better = true
    """
    result = product.json("compare", "1.14.0", "1.21.0", "-w", product.write("w.toml", text), "--device=cpu", status=1)
    assert result["steps"][0]["ratio"] == pytest.approx(14 / 21)


@pytest.mark.parametrize(
    ("metric", "cost"),
    [("time", f"time.sleep({0.6 * HEAVIER} * new)"), ("memory", f"b'x' * ({80_000_000 * HEAVIER} * new)")],
    ids=["time", "memory"],
)
def test_a_programs_time_and_memory_are_its_own(product, metric, cost):
    program = f"{LOADING_ORT}; import importlib.metadata as m, time; new = m.version('onnxruntime') == '1.21.0'; {cost}"
    options = ["--device=cpu", "--python=3.10", "--metric", metric, "--min-effect=50"]
    result = product.json("compare", "1.20.1", "1.21.0", *options, "--", "python", "-c", program, status=1)
    assert result["steps"][0]["ratio"] > 2


SLOW_START = f"""
import time, numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession({str(REGRESSIONS / "lrn.onnx")!r}, options, ["CUDAExecutionProvider"])
time.sleep(0.3)
for _ in range(8):
    session.run(None, {{"x": np.ones(session.get_inputs()[0].shape, np.float32)}})
"""


def test_a_slower_session_is_found_and_explained_under_a_long_start_up(product):
    options = [*ROUGHLY, "--python=3.10", "--no-remedies", "--", "python", product.write("app.py", SLOW_START)]
    result = product.json("compare", "1.20.1", "1.21.0", *options, status=1)
    rows = {row["name"]: row for row in result["comparisons"][0]["rows"]}
    assert result["steps"][0]["ratio"] > 2 > rows["run time"]["ratio"]
    assert rows["lrn, time"]["ratio"] > 2 and rows["lrn, calls"]["bad"] == pytest.approx(8)
    assert rows["outside ONNX Runtime"]["good"] > 3e8
    assert ("slower-op", "LRN") in [(each["kind"], each["subject"]) for each in result["findings"]]
    assert any("'lrn' did not get CUDAExecutionProvider" in note for note in result["notes"])
