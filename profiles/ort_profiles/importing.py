"""Turns one or more files into one stored profile."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from ort_profiles.errors import BadData
from ort_profiles.importers import importer_for
from ort_profiles.importers.base import Importer, Labels, open_content
from ort_profiles.profiles import Heading, find_name, gather_timings, load_profile, profile_names, save_gathered
from ort_profiles.records import ProfileContext, ProfileFile
from ort_profiles.runs import load_run
from ort_profiles.slices import NO_ITEM, Profile, Timings
from ort_profiles.store import Store

MAX_FILE_BYTES = 32 << 30
ONLY_STAGE = "model"

_SUFFIXES = re.compile(r"(\.(json|sqlite3?|db|nsys-rep|qdrep))?(\.gz)?$", re.IGNORECASE)
_ORT_TIMESTAMP = re.compile(r"_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d(_\d+)?$")


def import_profile(
    store: Store,
    name: str,
    files: Sequence[ProfileFile],
    *,
    context: ProfileContext | None = None,
    run_id: int | None = None,
    rename: bool = True,
) -> str:
    """Store `files` as one profile, or leave the store as it was. Returns the stored name.

    If another profile has that name, this one gets a suffix, or without `rename` is refused.
    """
    files = _with_stage_names(files)
    digest = _digest(files)
    stored_name, known = find_name(store, name, digest)
    if stored_name != name and not rename:
        raise BadData(f"The store already holds a different profile named {name!r}. Choose another name with --as.")
    if known:
        return stored_name
    labels = Labels()
    with ExitStack() as opened:
        importers = [opened.enter_context(closing(importer_for(file)(file))) for file in files]
        gather_timings(store, _on_one_clock(importers, labels))
    if not labels:
        raise BadData(f"There are no slices in {', '.join(str(file.path) for file in files) or 'an empty file list'}.")
    context = context or ProfileContext()
    settings = {key: value for importer in importers for key, value in importer.settings.items()}
    heading = Heading(
        name=name,
        digest=digest,
        context=replace(context, settings=settings | context.settings),
        one_clock=len(importers) == 1 or all(importer.origin_ns is not None for importer in importers),
        run_id=run_id,
        machine=None if run_id is None else load_run(store, run_id).setup.machine.get("id"),
    )
    return save_gathered(store, heading, list(labels))


def open_profile(db: Path, name_or_file: str) -> Profile:
    """The profile of that name in the store at `db`, or else that file. Nothing is stored."""
    if db.exists():
        with Store.open(db) as store:
            if name_or_file in profile_names(store):
                return load_profile(store, name_or_file)
    path = Path(name_or_file)
    if not path.exists():
        raise BadData(
            f"{name_or_file!r} is neither a file nor a profile in {db}. `ort-bisect list` shows its profiles."
        )
    with Store.temporary() as store:
        return load_profile(store, import_profile(store, default_name(path), [ProfileFile(path)]))


def default_name(path: Path) -> str:
    name = os.fsencode(path.name).decode(errors="replace")
    return _SUFFIXES.sub("", name) or name


def _with_stage_names(files: Sequence[ProfileFile]) -> list[ProfileFile]:
    """`old-copy.json` and `old-infer.json` become the stages `copy` and `infer`."""
    staged = [file for file in files if importer_for(file).is_one_stage]
    words = [re.split(r"(?<=[-_ ])", _ORT_TIMESTAMP.sub("", default_name(file.path))) for file in staged]
    columns = zip(*(each[:-1] for each in words), strict=False)
    shared_start = sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))
    names = [ONLY_STAGE] if len(staged) == 1 else ["".join(each[shared_start:]) for each in words]
    if len(set(names)) < len(names):
        names = [f"stage{number}" for number in range(1, len(names) + 1)]
    named = {id(file): file.stage or name for file, name in zip(staged, names, strict=True)}
    if {file.stage for file in staged} & {named[id(file)] for file in staged if not file.stage}:
        raise BadData("Two files of one profile have the same stage name. Give each its own with --stage.")
    return [replace(file, stage=named.get(id(file))) for file in files]


def _digest(files: Sequence[ProfileFile]) -> str:
    parts = set()
    for file in files:
        checksum = hashlib.sha256()
        with open_content(file.path) as content:
            while block := content.read(1 << 20):
                checksum.update(block)
                if content.tell() > MAX_FILE_BYTES:
                    raise BadData(f"{file.path} is over the limit of {MAX_FILE_BYTES >> 30} GiB. Profile fewer runs.")
        other_runs = "".join(f" {place}" for place in file.other_runs)
        parts.add(f"{checksum.hexdigest()} {file.stage!a} {file.origin_ns} {file.warmup_runs}{other_runs}")
    if len(parts) < len(files):
        raise BadData("The same file was given twice for one profile. Give it once.")
    return hashlib.sha256("\n".join(sorted(parts)).encode()).hexdigest()


def _on_one_clock(importers: Sequence[Importer], labels: Labels) -> Iterator[Timings]:
    """The earliest known origin becomes zero. A file with no known origin keeps its own times.

    A stage's later sessions number their items on, and without an origin they start where the last one ended.
    """
    zero = min((importer.origin_ns for importer in importers if importer.origin_ns is not None), default=0)
    reached: dict[str | None, tuple[int, int]] = {}
    for importer in importers:
        first_item, start = items, end = reached.get(importer.file.stage, (0, 0)) if importer.is_one_stage else (0, 0)
        for timings in filter(len, importer.timings(labels)):
            timings["ts"] += start if importer.origin_ns is None else importer.origin_ns - zero
            timings["item"][timings["item"] != NO_ITEM] += first_item
            items, end = max(items, timings["item"].max() + 1), max(end, (timings["ts"] + timings["dur"]).max())
            yield timings
        reached[importer.file.stage] = items, end
