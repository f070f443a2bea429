"""Profiles, into the store and out again."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from ort_profiles.errors import BadData
from ort_profiles.records import ProfileContext
from ort_profiles.slices import NO_ITEM, TIMING, Label, Profile, Timings
from ort_profiles.store import Store

_ROWS_PER_INSERT = 1000
_ROWS_PER_READ = 200_000
_CUDNN = "library.cudnn"
_LABEL_COLUMNS = ", ".join(Label._fields)


@dataclass(frozen=True)
class Heading:
    """Everything about a new profile but its slices."""

    name: str
    digest: str
    """Equal for equal sources, so that importing twice adds nothing."""
    context: ProfileContext
    one_clock: bool
    run_id: int | None = None
    machine: str | None = None


def gather_timings(store: Store, batches: Iterable[Timings]) -> None:
    """Hold timings, in any order, for `save_gathered`. They wait on disk, and the store is not locked meanwhile."""
    with store.transaction(lock=False) as db:
        db.execute("DROP TABLE IF EXISTS temp.gathered")
        db.execute("CREATE TEMP TABLE gathered (ts, dur, label, item, warmup)")
        # `insert_all` handles each value in Python, which for a million rows takes longer than the rest of an import.
        for batch in batches:
            for start in range(0, len(batch), _ROWS_PER_INSERT):
                rows = batch[start : start + _ROWS_PER_INSERT]
                placeholders = ",".join(["(?,?,?,?,?)"] * len(rows))
                db.execute(f"INSERT INTO gathered VALUES {placeholders}", rows.view("<i8").tolist())


def save_gathered(store: Store, heading: Heading, labels: Sequence[Label]) -> str:
    """Make a profile of the gathered timings. Returns its name, which gets a suffix if another profile has it."""
    with store.transaction() as db:
        name, known = find_name(store, heading.name, heading.digest)
        if known:
            return name
        first_timing, first_label, count = db.execute(
            "SELECT (SELECT coalesce(max(id) + 1, 0) FROM timing), (SELECT coalesce(max(id) + 1, 0) FROM label), "
            "(SELECT count(*) FROM gathered)"
        ).fetchone()
        row = asdict(heading) | {
            "name": name,
            "slices": count,
            "first_timing": first_timing,
            "first_label": first_label,
        }
        profile_id = db.table("profile").insert(row).last_pk
        label_rows = ((first_label + number, profile_id, *label) for number, label in enumerate(labels))
        db.table("label").insert_all(chain([("id", "profile_id", *Label._fields)], label_rows))
        # SQLite numbers rows on from the highest id, but from 1 in an empty table: a placeholder makes that 0.
        db.execute("INSERT INTO timing VALUES (-1, 0, 0, 0, NULL, 0)")
        db.execute(
            "INSERT INTO timing (ts, dur, label_id, item, warmup) "
            "SELECT ts, dur, label + ?, nullif(item, ?), warmup FROM gathered ORDER BY ts, dur DESC",
            [first_label, NO_ITEM],
        )
        db.execute("DELETE FROM timing WHERE id = -1")
        db.execute("DROP TABLE gathered")
        return name


def find_name(store: Store, wanted: str, digest: str) -> tuple[str, bool]:
    """The name that a profile has or would get, and whether it is stored already."""
    name, number = wanted, 1
    while rows := store.rows("SELECT digest FROM profile WHERE name = ?", name):
        if rows[0]["digest"] == digest:
            return name, True
        number += 1
        name = f"{wanted}~{number}"
    return name, False


def profile_row(store: Store, name: str) -> dict[str, Any]:
    for row in store.rows("SELECT * FROM profile WHERE name = ?", name.encode(errors="replace").decode()):
        return row
    raise BadData(f"{store.path} holds no profile named {name!r}. `ort-bisect list` shows what it holds.")


def profile_names(store: Store, run_id: int | None = None) -> list[str]:
    rows = store.rows("SELECT name FROM profile WHERE ? IS NULL OR run_id = ? ORDER BY id", run_id, run_id)
    return [row["name"] for row in rows]


def profile_candidates(store: Store) -> list[tuple[str, int | None, str | None]]:
    """Each profile's name, and the run and the candidate that it was taken of, if any."""
    rows = store.rows("SELECT name, run_id, context FROM profile ORDER BY id")
    return [(row["name"], row["run_id"], json.loads(row["context"]).get("candidate") or None) for row in rows]


def list_profiles(store: Store) -> list[dict[str, Any]]:
    return store.rows(
        """SELECT name, slices, run_id AS run, machine,
                  (SELECT group_concat(DISTINCT stage) FROM label WHERE profile_id = profile.id) AS stages
           FROM profile ORDER BY id"""
    )


def load_profile(store: Store, name: str) -> Profile:
    row = profile_row(store, name)
    labels = store.db.execute(f"SELECT {_LABEL_COLUMNS} FROM label WHERE profile_id = ? ORDER BY id", [row["id"]])
    return Profile(
        name=name,
        digest=row["digest"],
        context=_with_cudnn_version(msgspec.convert(json.loads(row["context"]), ProfileContext)),
        machine=row["machine"],
        one_clock=bool(row["one_clock"]),
        labels=msgspec.convert(labels.fetchall(), list[Label]),
        timings=_load_timings(store, row["first_timing"], row["slices"], row["first_label"]),
    )


def _with_cudnn_version(context: ProfileContext) -> ProfileContext:
    """cuDNN gives its version as one number, which is what is stored: 8907 for 8.9.7, and 91900 for 9.19.0."""
    number = context.settings.get(_CUDNN, "")
    if not (parts := re.fullmatch(r"([1-8])(\d)(\d\d)|(\d\d?)(\d\d)(\d\d)", number, re.ASCII)):
        return context
    version = ".".join(str(int(part)) for part in parts.groups() if part)
    return replace(context, settings=context.settings | {_CUDNN: version})


def _load_timings(store: Store, first: int, count: int, first_label: int) -> Timings:
    timings = np.empty(count, TIMING)
    columns = ("ts", "dur", f"label_id - {first_label}", f"coalesce(item, {NO_ITEM})", "warmup")
    # A column as one text is read several times faster than a Python tuple for each row.
    query = f"SELECT {', '.join(f'group_concat({column})' for column in columns)} FROM timing WHERE id >= ? AND id < ?"
    for start in range(0, count, _ROWS_PER_READ):
        stop = min(count, start + _ROWS_PER_READ)
        texts = store.db.execute(query, [first + start, first + stop]).fetchone()
        for field, text in zip(TIMING.names or (), texts, strict=True):
            timings[field][start:stop] = np.fromstring(text, dtype=np.int64, sep=",")
    return timings
