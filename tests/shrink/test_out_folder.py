import threading

import pytest

from ort_bisect.errors import BadRequest
from ort_bisect.shrink.out_folder import RECEIPT, OutFolder

FIRST = {"model.onnx": "1", "model-2.onnx": "1", "inputs/model-1.npy": "1"}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def read(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and not file.name.startswith("."))
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


@pytest.fixture
def out(tmp_path):
    with OutFolder(fill(tmp_path / "out", {"notes.txt": "mine"})).holding(fill(tmp_path / "first", FIRST)):
        pass
    return tmp_path / "out"


def test_a_later_result_replaces_all_of_the_earlier_and_nothing_else(out, tmp_path):
    with OutFolder(out).holding(fill(tmp_path / "second", {"model.onnx": "2"})):
        pass
    assert read(out) == {"notes.txt": "mine", "model.onnx": "2"}


@pytest.mark.parametrize("name", ["out", "new"])
def test_a_result_that_is_not_confirmed_leaves_things_as_they_were(out, tmp_path, name):
    second = fill(tmp_path / "second", {"model.onnx": "2", "inputs/model-2.npy": "2"})
    with pytest.raises(KeyboardInterrupt), OutFolder(tmp_path / name).holding(second):
        raise KeyboardInterrupt
    assert read(out) == {"notes.txt": "mine", **FIRST}
    assert not (tmp_path / "new").exists()
    OutFolder(out)


def test_a_result_that_is_kept_outlasts_an_interruption(out, tmp_path):
    with pytest.raises(KeyboardInterrupt), OutFolder(out).holding(fill(tmp_path / "2", {"model.onnx": "2"})) as placed:
        assert not placed.replaces_confirmed
        placed.keep()
        raise KeyboardInterrupt
    assert read(out) == {"notes.txt": "mine", "model.onnx": "2"}


@pytest.mark.parametrize("name", ["model.onnx", "workload.toml", "inputs/model-1.npy", RECEIPT])
def test_a_file_that_the_user_wrote_or_changed_is_refused_at_once(out, name):
    with pytest.raises(BadRequest, match="It was left as it is"):
        OutFolder(fill(out, {name: "mine"}))


def test_two_results_for_one_folder_are_written_in_turn(tmp_path):
    out, second = tmp_path / "out", {"model.onnx": "2", "inputs/model-2.npy": "2"}

    def write_second():
        with OutFolder(out).holding(fill(tmp_path / "second", second)):
            pass

    other = threading.Thread(target=write_second)
    with pytest.raises(KeyboardInterrupt), OutFolder(out).holding(fill(tmp_path / "first", FIRST)):
        other.start()
        other.join(0.3)
        assert read(out) == FIRST
        raise KeyboardInterrupt
    other.join()
    assert read(out) == second
    OutFolder(out)


def test_the_workload_itself_and_a_plain_file_are_refused(out):
    with pytest.raises(BadRequest, match="holds the workload"):
        OutFolder(out, [out / "model.onnx"])
    with pytest.raises(BadRequest, match="not a folder"):
        OutFolder(out / "notes.txt" / "deeper")
