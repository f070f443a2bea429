import hashlib
import io
import json
import zipfile
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ort_common.timed_calls import Span, TimedCalls
from ort_profiles import bundle
from ort_profiles.bundle import import_bundle, write_bundle
from ort_profiles.errors import BadData
from ort_profiles.importing import open_profile
from ort_profiles.profiles import load_profile
from ort_profiles.records import ProfileContext, Result, Run, Sample
from ort_profiles.runs import load_run
from ort_profiles.slices import TIMING, Kind, Label, Profile
from ort_profiles.store import Store
from recordings import CPU_PROFILE, SETUP

quick = settings(max_examples=50, derandomize=True, deadline=None, database=None)


def packed(run, profiles) -> bytes:
    output = io.BytesIO()
    write_bundle(output, run, profiles, {"repro.py": b"raise SystemExit('never run')"})
    return output.getvalue()


def machine_bundle(machine: str) -> bytes:
    profile = replace(
        open_profile(CPU_PROFILE.with_name("no store"), str(CPU_PROFILE)), name="p", digest=machine, machine=machine
    )
    setup = replace(SETUP, machine={"id": machine})
    result = Result("none", f"From {machine}.", profiles=("p", "p"))
    sample = Sample("1.13.1", 0, "search", 1.0, 2.0, timed_calls=[TimedCalls(Span.CALL, "infer", 2, 12, [5, 7])])
    return packed(Run(1, 1000.0, setup, [sample], result), [profile])


BUNDLE = machine_bundle("aaaaaa")


def rewritten(change, *, mend_manifest: bool) -> bytes:
    with zipfile.ZipFile(io.BytesIO(BUNDLE)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    change(files)
    if mend_manifest:
        manifest = json.loads(files.pop("manifest.json"))
        manifest["files"] = {n: {"bytes": len(d), "sha256": hashlib.sha256(d).hexdigest()} for n, d in files.items()}
        files["manifest.json"] = json.dumps(manifest).encode()
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return output.getvalue()


def replacing(name, old, new):
    return lambda files: files.update({name: files[name].replace(old, new, 1)})


text = st.text(st.characters(codec="utf-8"), max_size=10)
number = st.none() | st.integers(-(2**62), 2**62)
labels = st.builds(
    Label,
    text,
    text,
    st.sampled_from(Kind),
    stage=st.none() | text,
    thread=number,
    stream=number,
    device=number,
    bytes=number,
)
figures = st.floats(allow_nan=False)
samples = st.builds(
    Sample, text, st.integers(0, 99), text, figures, st.none() | figures, figures=st.dictionaries(text, figures)
)


@quick
@given(st.lists(labels, min_size=1, max_size=5), st.lists(samples, max_size=4), st.data())
def test_any_run_and_profile_round_trip(tmp_path_factory, labels, samples, data):
    row = st.tuples(
        st.integers(-(2**60), 2**60),
        st.integers(0, 2**60),
        st.integers(0, len(labels) - 1),
        st.integers(-1, 9),
        st.integers(0, 1),
    )
    timings = np.array(sorted(data.draw(st.lists(row, max_size=20, unique_by=lambda each: each[0]))), TIMING)
    profile = Profile("p", "digest", ProfileContext(data.draw(text)), None, True, labels, timings)
    run = Run(1, 5.0, SETUP, samples, Result("none", data.draw(text), profiles=("p", "p")), imported=True)
    path = tmp_path_factory.mktemp("trip") / "b.zip"
    path.write_bytes(packed(run, [profile]))
    with Store.temporary() as store:
        import_bundle(store, path)
        again = load_profile(store, "p")
        assert load_run(store) == run
    assert (again.labels, again.context, again.timings.tolist()) == (labels, profile.context, timings.tolist())


def test_bundles_of_two_machines_stay_apart_and_never_resume_a_search(cli, tmp_path):
    for machine in ("aaaaaa", "bbbbbb", "aaaaaa"):
        (tmp_path / "b.zip").write_bytes(machine_bundle(machine))
        cli("import", tmp_path / "b.zip")
    assert [(row["name"], row["machine"]) for row in cli.json("list")["profiles"]] == [
        ("p", "aaaaaa"),
        ("p~2", "bbbbbb"),
    ]
    assert [row["count"] for row in cli.json("percentiles", "--name", "model_run")] == [14, 14]
    assert "different machines" in cli.json("diff", "p", "p~2")["findings"][0]["text"]
    with Store.open(cli.db) as store:
        assert (load_run(store).id, load_run(store).result.profiles) == (2, ("p~2", "p~2"))
        assert load_run(store).imported


FAULTS = {
    "changed": (replacing("run.json", b"1.13.1", b"1.13.2"), False, "checksum"),
    "file added": (lambda files: files.update({"../added": b""}), False, "manifest"),
    "file missing": (lambda files: files.pop("repro.py"), False, "manifest"),
    "newer": (replacing("manifest.json", b'"version": 2', b'"version": 3'), False, "newer ort-bisect"),
    "wrong type": (replacing("run.json", b'"block": 0', b'"block": []'), True, "block"),
    "huge number": (replacing("run.json", b'"block": 0', b'"block": 1' + b"0" * 30), True, "damaged"),
    "no number": (replacing("run.json", b"1000.0", b"NaN"), True, "damaged"),
    "half a character": (replacing("run.json", b"From", b"\\ud800"), True, "damaged"),
    "no durations": (replacing("timed-calls.json", b"[5,7]", b"[]"), True, "timed calls"),
    "negative duration": (replacing("timed-calls.json", b"[5,7]", b"[-5,7]"), True, "range"),
    "calls of no sample": (replacing("timed-calls.json", b"[[", b"[[],["), True, "damaged"),
    "nested": (lambda files: files.update({"run.json": b"[" * 100_000}), True, "damaged"),
    "cut slices": (lambda files: files.update({"profiles/0.slices": files["profiles/0.slices"][:-3]}), True, "damaged"),
    "no such label": (lambda files: files.update({"profiles/0.slices": np.full(5, 999).tobytes()}), True, "range"),
    "another's profile": (replacing("profiles/0.json", b'"name": "p"', b'"name": "q"'), True, "damaged"),
}


@pytest.mark.parametrize(("change", "mend_manifest", "message"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_bundle_is_refused_whole(cli, tmp_path, change, mend_manifest, message):
    cli("import", CPU_PROFILE, "--as", "p")
    before = cli.dump()
    (tmp_path / "b.zip").write_bytes(rewritten(change, mend_manifest=mend_manifest))
    assert message in cli("import", tmp_path / "b.zip", status=2).err
    assert cli.dump() == before


def test_size_is_judged_before_anything_is_unpacked(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("manifest.json", "not read")
        archive.writestr("large", "")
        archive.getinfo("large").file_size = bundle.MAX_BYTES
    assert "2 GiB" in cli("import", tmp_path / "b.zip", status=2).err


def test_importing_writes_only_to_the_store(cli, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    (tmp_path / "b.zip").write_bytes(rewritten(lambda files: files.update({"../outside": b"x"}), mend_manifest=True))
    cli("import", tmp_path / "b.zip")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["b.zip", "here", cli.db.name]


@settings(quick, max_examples=150)
@given(st.integers(0, len(BUNDLE) - 1), st.integers(1, 255))
def test_a_damaged_byte_is_harmless_or_refused_clearly(tmp_path_factory, position, flip):
    data = bytearray(BUNDLE)
    data[-1 - position] ^= flip
    path = tmp_path_factory.mktemp("damage") / "b.zip"
    path.write_bytes(data)
    with Store.temporary() as store, suppress(BadData):
        assert import_bundle(store, path).profiles == ["p"]
        assert load_run(store).result.summary == "From aaaaaa."


def with_summary(source) -> bytes:
    def forge(files):
        run = json.loads(files["run.json"])
        run["result"]["sentences"] = {"/summary": source}
        files["run.json"] = json.dumps(run).encode()

    return rewritten(forge, mend_manifest=True)


def nested(kind, depth):
    source = {"privacy": "public", "text": "<b>\x1b"}
    for _ in range(depth):
        source = {"kind": kind, "fields": {"a": source}}
    return source


def test_a_forged_kind_of_sentence_is_only_text(cli, tmp_path):
    (tmp_path / "b.zip").write_bytes(with_summary(nested("{a} {a.__class__} {a!r} {a:9999999999}", 1)))
    cli("import", tmp_path / "b.zip")
    cli("report", tmp_path / "issue.md")
    assert r"&lt;b&gt;\\x1b {a.\_\_class\_\_} {a\!r} {a:9999999999}" in (tmp_path / "issue.md").read_text()


@pytest.mark.parametrize(("kind", "depth"), [("{a}{a}", 40), ("{a}{b}", 1), ("{a}", 200)])
def test_a_sentence_that_cannot_be_worded_is_damage(cli, tmp_path, kind, depth):
    (tmp_path / "b.zip").write_bytes(with_summary(nested(kind, depth)))
    assert "damaged" in cli("import", tmp_path / "b.zip", status=2).err
