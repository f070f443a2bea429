"""One zip that carries a run and its profiles to another machine. A received one is untrusted."""

import hashlib
import json
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec
import numpy as np

from ort_common.timed_calls import TimedCalls
from ort_profiles.errors import BadData
from ort_profiles.profiles import Heading, gather_timings, save_gathered
from ort_profiles.records import ProfileContext, Run
from ort_profiles.result_json import result_as_json, result_from_json
from ort_profiles.runs import add_imported_run, finish_run, load_run
from ort_profiles.slices import MAX_TIME_NS, NO_ITEM, TIMING, Label, Profile, Timings
from ort_profiles.store import Store
from ort_profiles.text import AnyRecord

FORMAT = "ort-bisect bundle"
VERSION = 2
"""Readers of 1 would take a run whose samples lack a p99 for a damaged one."""
MANIFEST = "manifest.json"
RUN = "run.json"
TIMED_CALLS = "timed-calls.json"
"""A list for each sample of the run. Format 1 has none."""

MAX_BYTES = 2 << 30
MAX_JSON_BYTES = 128 << 20
MAX_FILES = 1000
_LIMITS = f"{MAX_BYTES >> 30} GiB unpacked, {MAX_JSON_BYTES >> 20} MiB for a JSON file and {MAX_FILES} files"
_BATCH_BYTES = 50_000 * TIMING.itemsize
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    sqlite3.IntegrityError,
    msgspec.MsgspecError,
    EOFError,
    KeyError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class _Version(msgspec.Struct):
    format: str
    version: int


class _Entry(msgspec.Struct):
    bytes: int
    sha256: str


class _Manifest(_Version):
    profiles: Annotated[int, msgspec.Meta(ge=0, le=MAX_FILES)]
    files: dict[str, _Entry]


class _ProfileEntry(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    digest: str
    machine: str | None
    one_clock: bool
    context: ProfileContext
    labels: list[Label]


@dataclass(frozen=True)
class Imported:
    run_id: int | None
    profiles: list[str]


def write_bundle(
    output: IO[bytes],
    run: Run | None,
    profiles: Sequence[Profile],
    others: Mapping[str, bytes | Path],
    mark: bytes = b"",
) -> dict[str, int]:
    """Write exactly what is given, which the caller has made safe to share. Returns each file's size.

    `mark` becomes the zip's comment, by which the writer can know the file again.
    """
    files: dict[str, bytes | Path] = dict(others)
    if run:
        files |= _run_files(run)
    for number, profile in enumerate(profiles):
        entry = _ProfileEntry(**{field: getattr(profile, field) for field in _ProfileEntry.__struct_fields__})
        files[f"profiles/{number}.json"] = json.dumps(msgspec.to_builtins(entry)).encode()
        files[f"profiles/{number}.slices"] = profile.timings.tobytes()
    sizes = {name: len(data) if isinstance(data, bytes) else data.stat().st_size for name, data in files.items()}
    if _is_too_large(sizes):
        raise BadData(f"The bundle would be over the limits of {_LIMITS}. Leave out models or choose fewer profiles.")
    with zipfile.ZipFile(output, "w") as archive:
        archive.comment = mark
        entries = {name: _Entry(sizes[name], _add(archive, name, data)) for name, data in files.items()}
        manifest = msgspec.json.format(msgspec.json.encode(_Manifest(FORMAT, VERSION, len(profiles), entries)))
        _add(archive, MANIFEST, manifest)
    return {MANIFEST: len(manifest), **sizes}


def _run_files(run: Run) -> dict[str, bytes]:
    """The timed calls are kept apart, so that the run stays short enough to read."""
    calls = [sample.timed_calls for sample in run.samples]
    rest = asdict(replace(run, samples=[replace(sample, timed_calls=[]) for sample in run.samples]))
    files = {RUN: json.dumps(rest | {"result": run.result and result_as_json(run.result)}, indent=1).encode()}
    if any(calls):
        files[TIMED_CALLS] = json.dumps(msgspec.to_builtins(calls), separators=(",", ":")).encode()
    return files


def is_bundle(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def is_whole_bundle(path: Path, mark: bytes) -> bool:
    """Whether it is as `write_bundle` left it when given that `mark`, with nothing added or edited."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == mark and bool(_verified_manifest(archive, path))
    except (BadData, *_DAMAGE):
        return False


def import_bundle(store: Store, path: Path) -> Imported:
    """Add all of the bundle's run and profiles to the store, or nothing. No file is unpacked or run."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadData(f"{path} is over the limits for a bundle: {_LIMITS}.")
        with zipfile.ZipFile(path) as archive:
            manifest = _verified_manifest(archive, path)
            with store.transaction():
                return _import(store, archive, manifest)
    except _DAMAGE as error:
        raise BadData(f"{path} is damaged or is not a bundle ({str(error)[:300]!r}). Ask for it again.") from error


def _add(archive: zipfile.ZipFile, name: str, data: bytes | Path) -> str:
    content = data if isinstance(data, bytes) else data.read_bytes()
    # A bare ZipInfo carries none of the source file's times or permissions.
    info = zipfile.ZipInfo(name)
    info.external_attr = 0o100644 << 16
    archive.writestr(info, content, zipfile.ZIP_DEFLATED, compresslevel=3)
    return hashlib.sha256(content).hexdigest()


def _is_too_large(sizes: Mapping[str, int]) -> bool:
    largest_json = max((size for name, size in sizes.items() if name.endswith(".json")), default=0)
    return len(sizes) > MAX_FILES or sum(sizes.values()) > MAX_BYTES or largest_json > MAX_JSON_BYTES


def _verified_manifest(archive: zipfile.ZipFile, path: Path) -> _Manifest:
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    sizes = {member.filename: member.file_size for member in members}
    if _is_too_large(sizes):
        raise BadData(f"{path} is over the limits for a bundle: {_LIMITS}.")
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it uses a compression whose output cannot be bounded")
    if any(member.header_offset < 0 for member in members):
        raise ValueError("its table of contents points outside it")
    written_by = _read(archive, MANIFEST, _Version)
    if written_by.format != FORMAT:
        raise ValueError("its manifest is another program's")
    if written_by.version > VERSION:
        raise BadData(
            f"{path} was written by a newer ort-bisect (format {written_by.version}; this one reads up to {VERSION}). "
            "Upgrade ort-bisect."
        )
    manifest = _read(archive, MANIFEST, _Manifest)
    if len(sizes) < len(members) or sizes.keys() != {MANIFEST, *manifest.files}:
        raise ValueError("its files are not those that its manifest lists")
    for name, entry in manifest.files.items():
        if sizes[name] != entry.bytes or _checksum(archive, name) != entry.sha256:
            raise ValueError(f"the checksum of {name} is wrong")
    return manifest


def _checksum(archive: zipfile.ZipFile, name: str) -> str:
    checksum = hashlib.sha256()
    with archive.open(name) as member:
        while block := member.read(_BATCH_BYTES):
            checksum.update(block)
    return checksum.hexdigest()


def _read(archive: zipfile.ZipFile, name: str, record: type[AnyRecord]) -> AnyRecord:
    with archive.open(name) as member:
        content = json.loads(member.read(MAX_JSON_BYTES))
    # Half of a surrogate pair is valid JSON, but could be neither stored nor printed.
    json.dumps(content, ensure_ascii=False).encode()
    return msgspec.convert(content, record)


def _read_run(archive: zipfile.ZipFile) -> Run:
    stored = _read(archive, RUN, dict[str, Any])
    result = None if stored["result"] is None else result_from_json(stored["result"])
    run = replace(msgspec.convert(stored | {"result": None}, Run), result=result)
    if TIMED_CALLS not in archive.namelist():
        return run
    calls = _read(archive, TIMED_CALLS, list[list[TimedCalls]])
    return replace(run, samples=[replace(each, timed_calls=own) for each, own in zip(run.samples, calls, strict=True)])


def _import(store: Store, archive: zipfile.ZipFile, manifest: _Manifest) -> Imported:
    run = _read_run(archive) if RUN in manifest.files else None
    run_id = add_imported_run(store, run) if run else None
    names = {}
    for number in range(manifest.profiles):
        entry = _read(archive, f"profiles/{number}.json", _ProfileEntry)
        gather_timings(store, _timings(archive, f"profiles/{number}.slices", len(entry.labels)))
        heading = Heading(entry.name, entry.digest, entry.context, entry.one_clock, run_id, entry.machine)
        names[entry.name] = save_gathered(store, heading, entry.labels)
    if run and run.result and (stored := load_run(store, run_id)).imported and stored.result is None:
        # Only the bundle's own profiles: a name alone must not reach one that was here before.
        pair = run.result.profiles and (names[run.result.profiles[0]], names[run.result.profiles[1]])
        finish_run(store, stored.id, replace(run.result, profiles=pair))
    return Imported(run_id, list(names.values()))


def _timings(archive: zipfile.ZipFile, name: str, labels: int) -> Iterator[Timings]:
    bounds = {
        "ts": (-2 * MAX_TIME_NS, 2 * MAX_TIME_NS),
        "dur": (0, MAX_TIME_NS),
        "label": (0, labels - 1),
        "item": (NO_ITEM, np.iinfo(np.int64).max),
        "warmup": (0, 1),
    }
    with archive.open(name) as member:
        while block := member.read(_BATCH_BYTES):
            timings = np.frombuffer(block, TIMING)
            for field, (low, high) in bounds.items():
                if timings[field].min() < low or timings[field].max() > high:
                    raise ValueError(f"a slice's {field} in {name} is out of range")
            yield timings
