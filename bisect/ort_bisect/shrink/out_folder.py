"""The folder of `--out`. Only files that an earlier `shrink` wrote, and that nobody has changed since, are replaced."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ort_bisect.errors import BadRequest
from ort_bisect.share.script.source import SCRIPT_FILE
from ort_bisect.shrink.piece import INPUT_FOLDER, ISSUE_FILE, WORKLOAD_FILE
from ort_builds.cache.entries import file_sha256
from ort_common.scratch import scratch_folder
from ort_common.system import IS_WINDOWS
from ort_common.system.files import lock, open_lock_of_folder

RECEIPT = ".ort-bisect-shrink.json"
"""The checksums of the files that were written."""
_MAY_BE_WRITTEN = (
    WORKLOAD_FILE,
    ISSUE_FILE,
    SCRIPT_FILE,
    "model.onnx*",
    "model-[0-9]*.onnx*",
    f"{INPUT_FOLDER}/model-[0-9]*.np[yz]",
)


@dataclass(frozen=True)
class Placed:
    """A result that has been put into the folder."""

    add: Callable[[str, bytes], None]
    """Adds a further file to it."""
    keep: Callable[[], object]
    """Lets it stay, even if an error follows."""
    replaces_confirmed: bool
    """Whether the earlier result there was confirmed, and so had an issue."""


class OutFolder:
    def __init__(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        """Checks the folder now, and not after minutes of measuring. `inputs` are the files that are being shrunk."""
        self.path = path
        inputs_folder = path.absolute() / INPUT_FOLDER
        nearest = next(each for each in (inputs_folder, *inputs_folder.parents) if os.path.lexists(each))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise BadRequest(f"{nearest} is not a folder that you may write to. Give --out another folder.")
        self._require_free(file for pattern in _MAY_BE_WRITTEN for file in path.glob(pattern))
        if {each.resolve() for each in inputs} & {each.resolve() for each in self._ours()}:
            raise BadRequest(f"{path} holds the workload that is to be shrunk. Give --out another folder.")

    @contextmanager
    def holding(self, source: Path) -> Iterator[Placed]:
        """Puts the files of `source` in place of the earlier result. If the block raises, that comes back."""
        names = sorted(file.relative_to(source) for file in source.rglob("*") if file.is_file())
        with self._alone(), scratch_folder(self.path) as aside, ExitStack() as on_error:
            self._require_free(self.path / name for name in names)
            earlier = {file: aside / str(place) for place, file in enumerate(self._ours())}
            receipt = self.path / RECEIPT
            written = [receipt, *(self.path / name for name in names)]
            checksums = {name.as_posix(): file_sha256(source / name) for name in names}

            def add(name: str, content: bytes) -> None:
                self._require_free([self.path / name])
                written.append(self.path / name)
                written[-1].write_bytes(content)
                checksums[name] = file_sha256(written[-1])
                receipt.write_text(json.dumps(checksums, indent=1), encoding="utf-8")

            @on_error.callback
            def put_back() -> None:
                for file in written:
                    # An earlier file that was not yet moved aside must stay.
                    if file not in earlier or earlier[file].exists():
                        file.unlink(missing_ok=True)
                for file, kept in earlier.items():
                    with suppress(FileNotFoundError):
                        shutil.move(kept, file)

            for file, kept in earlier.items():
                shutil.move(file, kept)
            receipt.write_text(json.dumps(checksums, indent=1), encoding="utf-8")
            for name in names:
                (self.path / name).parent.mkdir(exist_ok=True)
                shutil.move(source / name, self.path / name)
            yield Placed(add, keep=on_error.pop_all, replaces_confirmed=self.path / ISSUE_FILE in earlier)
            on_error.pop_all()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Makes the folder, and waits until no other `shrink` writes there. What is new and stays empty is removed."""
        made = [each for each in (self.path / INPUT_FOLDER, self.path) if not each.exists()]
        with ExitStack() as held:
            while True:
                self.path.mkdir(parents=True, exist_ok=True)
                held.callback(os.close, descriptor := open_lock_of_folder(self.path))
                with suppress(OSError):  # Some network disks cannot lock a folder.
                    lock(descriptor)
                # The other may have removed the folder meanwhile.
                if IS_WINDOWS or (self.path.exists() and os.path.samestat(os.fstat(descriptor), self.path.stat())):
                    break
            try:
                yield
            finally:
                if IS_WINDOWS:
                    held.close()  # Its lock is a file in the folder.
                for folder in made:
                    with suppress(OSError):
                        folder.rmdir()

    def _ours(self) -> list[Path]:
        """The files that an earlier `shrink` wrote and that are unchanged, with its receipt."""
        try:
            checksums = msgspec.json.decode((self.path / RECEIPT).read_bytes(), type=dict[str, str])
        except (OSError, msgspec.DecodeError):
            return []
        ours = [self.path / RECEIPT]
        for file in (*self.path.glob("*"), *(self.path / INPUT_FOLDER).glob("*")):
            checksum = checksums.get(file.relative_to(self.path).as_posix())
            if checksum and file.is_file() and not file.is_symlink() and file_sha256(file) == checksum:
                ours.append(file)
        return ours

    def _require_free(self, files: Iterable[Path]) -> None:
        ours = self._ours()
        for file in (self.path / RECEIPT, *files):
            if os.path.lexists(file) and file not in ours:
                raise BadRequest(
                    f"{file} exists, and is not as `shrink` wrote it. It was left as it is: give --out another folder."
                )
