import codecs
import gzip
import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ort_common.system import IS_WINDOWS
from ort_profiles.errors import BadData
from ort_profiles.importers import ort_events
from ort_profiles.importing import import_profile, open_profile
from ort_profiles.nsys import find_nsys
from ort_profiles.records import ProfileFile
from ort_profiles.store import Store
from recordings import CPU_PROFILE, DATA, NSIGHT_BAD, NSIGHT_GOOD, edited, event, node, session, write

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
SLICES = "SELECT id, ts, dur, name, category, stage, warmup, item, op_type, shape, stream_kind FROM slice"


def read(path: Path):
    return open_profile(path.with_name("no store"), str(path))


@pytest.mark.parametrize("path", sorted(DATA.glob("ort-profiles/cpu-*")), ids=lambda path: path.stem)
def test_each_release_imports_in_nanoseconds_and_time_order(cli, path):
    cli("import", CPU_PROFILE, "--as", "another")
    cli("import", path, "--as", "mine")
    rows = cli.json("sql", SLICES, "--profile", "mine")
    recorded = [(e["ts"] * 1000, e["dur"] * 1000, e["name"], e["cat"]) for e in json.loads(path.read_text())]
    assert sorted((row["ts"], row["dur"], row["name"], row["category"]) for row in rows) == sorted(recorded)
    assert [row["id"] for row in sorted(rows, key=lambda row: row["ts"])] == list(range(len(recorded)))
    assert [row["warmup"] for row in rows if row["name"] == "model_run"] == [1] + [0] * 14
    assert [row["item"] for row in rows if row["name"] == "Gemm_9_kernel_time"] == list(range(15))


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"),
        lambda data: json.dumps(json.loads(data), indent=2, sort_keys=True).encode(),
        lambda data: json.dumps(json.loads(data)[::-1], separators=(",", ":")).encode(),
    ],
    ids=["gzip", "bom and crlf", "indented", "one line, reversed"],
)
def test_a_profile_saved_another_way_gives_the_same_slices(cli, tmp_path, monkeypatch, save):
    cli("import", CPU_PROFILE, "--as", "plain")
    monkeypatch.setattr(ort_events, "CHUNK_CHARACTERS", 1000)
    (tmp_path / "saved").write_bytes(save(CPU_PROFILE.read_bytes()))
    cli("import", tmp_path / "saved")
    query = SLICES.replace("id, ", "", 1) + " ORDER BY ts, dur, name"
    assert cli.json("sql", query, "--profile", "saved") == cli.json("sql", query, "--profile", "plain")


def test_node_names_that_ort_left_unescaped_are_read(cli, tmp_path):
    (tmp_path / "p.json").write_text(CPU_PROFILE.read_text().replace("Gemm_9", 'dense "a"\\x'))
    cli("import", tmp_path / "p.json")
    assert cli.json("percentiles", "--name", 'dense "a"\\x')[0]["count"] == 14


def test_importing_twice_adds_nothing(cli):
    cli("import", CPU_PROFILE, NSIGHT_GOOD)
    before = cli.dump()
    assert cli("import", CPU_PROFILE, NSIGHT_GOOD).out.count("Already stored") == 2
    assert cli.dump() == before


def test_a_name_never_comes_to_mean_another_profile(cli, tmp_path):
    cli("import", CPU_PROFILE)
    other = shutil.copyfile(DATA / "ort-profiles/cpu-1.12.0.json", tmp_path / CPU_PROFILE.name)
    assert "--as" in cli("import", other, "--as", "cpu-1.23.2", status=2).err
    assert cli.json("import", other)["profiles"][0]["name"] == "cpu-1.23.2~2"


def test_several_files_are_stages_named_by_what_differs(cli):
    cli("import", *DATA.glob("ort-profiles/gpu-1.13.1-*"), "--as", "old")
    rows = cli.json("percentiles", "--name", "model_run", "--include-warmup")
    assert {row["stage"]: row["count"] for row in rows} == {"copy": 25, "preprocess": 25, "infer": 25}
    assert cli.value("SELECT one_clock FROM profile") == 0


def test_known_origins_put_files_on_one_clock(cli, tmp_path):
    nsight_origin = 1798749925143303475
    path = write(tmp_path / "a.json", session([[node("n", "Relu", 5)]] * 4, start=100))
    with Store.open(cli.db) as store:
        files = [ProfileFile(path, "infer", nsight_origin - 7000, warmup_runs=3), ProfileFile(NSIGHT_BAD)]
        import_profile(store, "both", files)
    assert cli.value("SELECT min(ts) FROM slice WHERE name = 'model_run'") == 100_000
    assert cli.value("SELECT min(ts) FROM slice WHERE name = 'copy'") == 16014235 + 7000
    assert cli.value("SELECT sum(warmup) FROM slice WHERE name = 'model_run'") == 3


def test_warmup_is_counted_in_runs(cli, tmp_path):
    runs = [[node("n", "Conv", dur)] for dur in [9000, 4000, 900, *[100, 110] * 10, 5000]]
    cli("import", write(tmp_path / "p.json", session(runs)))
    (row,) = cli.json("percentiles", "--name", "n")
    assert (row["count"], row["max"]) == (21, 5_000_000)


def test_concurrent_runs_keep_their_own_nodes_and_kernels_join_a_run(cli, tmp_path):
    events = [
        event("Session", "model_run", 0, 100, thread=1),
        event("Session", "model_run", 10, 100, thread=2),
        event("Node", "first_kernel_time", 20, 5, thread=1),
        event("Node", "second_kernel_time", 21, 5, thread=2),
        event("Kernel", "gemm", 105, 2, thread=-1, stream="13", op_name="MatMul"),
        event("Kernel", "MemcpyHostToDevice", 5, 2, thread=-1, stream="13"),
    ]
    cli("import", write(tmp_path / "p.json", events))
    rows = cli.json("sql", "SELECT kind, item, stream FROM slice WHERE kind != 'run'")
    assert [tuple(row.values()) for row in rows] == [
        ("upload", 0, 13),
        ("node", 0, None),
        ("node", 1, None),
        ("kernel", 1, 13),
    ]


def test_nsight_work_is_tied_to_its_stage_and_item(cli, tmp_path):
    copy = shutil.copyfile(NSIGHT_BAD, tmp_path / ("a #%20.sqlite" if IS_WINDOWS else "a ?#%20.sqlite"))
    cli("import", copy, "--as", "new")
    rows = cli.json(
        "sql", "SELECT stage, count(*) n, count(DISTINCT item) i FROM slice WHERE kind = 'kernel' GROUP BY 1"
    )
    assert [tuple(row.values()) for row in rows] == [("copy", 80, 40), ("infer", 920, 40), ("preprocess", 120, 40)]
    assert cli.value("SELECT sum(total) FROM kernel_time") == 197_757_800
    assert cli.value("SELECT stream || stream_kind FROM stream_use WHERE kind = 'upload'") == "7default"
    assert copy.read_bytes() == NSIGHT_BAD.read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == [copy.name, cli.db.name]
    assert not any(secret in cli.db.read_bytes() for secret in (b"planted", b"example-host", b"example-user"))


def test_an_old_or_gzipped_export_gives_the_same_slices(cli, tmp_path):
    old = edited(
        NSIGHT_BAD,
        tmp_path / "old.sqlite",
        """UPDATE NVTX_EVENTS SET text = (SELECT value FROM StringIds WHERE id = textId);
           ALTER TABLE NVTX_EVENTS DROP COLUMN textId; ALTER TABLE NVTX_EVENTS DROP COLUMN int64Value;
           ALTER TABLE META_DATA_EXPORT RENAME TO EXPORT_META_DATA;
           DROP TABLE TARGET_INFO_SESSION_START_TIME; DROP TABLE TARGET_INFO_GPU; DROP TABLE ENUM_CUDA_MEMCPY_OPER""",
    )
    (tmp_path / "zipped.sqlite.gz").write_bytes(gzip.compress(NSIGHT_BAD.read_bytes()))
    cli("import", old, tmp_path / "zipped.sqlite.gz", NSIGHT_BAD)
    first, *others = (cli.json("sql", SLICES, "--profile", name) for name in ("old", "zipped", "1.14.0"))
    assert others == [first, first]


def test_payloads_number_items_and_a_wrapping_range_is_no_stage(cli, tmp_path):
    script = """
        UPDATE NVTX_EVENTS SET int64Value = 100 + (SELECT count(*) FROM NVTX_EVENTS AS other
            WHERE other.textId = NVTX_EVENTS.textId AND other.start < NVTX_EVENTS.start);
        INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid)
            SELECT 0, 1e9, 59, 'main', globalTid FROM NVTX_EVENTS LIMIT 1"""
    cli("import", edited(NSIGHT_BAD, tmp_path / "p.sqlite", script))
    assert cli.value("SELECT min(item) || ' ' || max(item) FROM slice WHERE kind = 'upload'") == "100 139"
    assert cli.value("SELECT count(DISTINCT stage) FROM slice") == 3


def test_an_nsight_report_needs_nsys(cli, tmp_path):
    report = tmp_path / "cut.nsys-rep"
    report.write_bytes(b"NVIDIA Tegra Profiler Report 37166530.\n")
    assert "nsys" in cli("import", report, status=2 if find_nsys() else 4).err


BAD_FILES = {
    "empty": b"",
    "cut off": CPU_PROFILE.read_bytes()[:30_000],
    "cut after an event": CPU_PROFILE.read_bytes().rstrip(b"]\n"),
    "cut gzip": gzip.compress(CPU_PROFILE.read_bytes())[:-50],
    "cut export": NSIGHT_BAD.read_bytes()[:200_000],
    "model": (DATA / "regressions/lrn.onnx").read_bytes(),
    "other JSON": b'[{"name": "a"}, {"name": "b"}]',
    "no events": b"[\n]\n",
    "object": b'{"traceEvents": []}',
    "nested": b'[{"name": "a", "x": ' + b"[" * 100_000,
    "huge time": json.dumps([event("Session", "model_run", 10**30, 1)]).encode(),
    "not a bundle": b"PK\x03\x04 and so on",
}


@pytest.mark.parametrize("content", BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_named_and_leaves_the_store_as_it_was(cli, tmp_path, content):
    cli("import", CPU_PROFILE)
    before = cli.dump()
    (tmp_path / "bad file").write_bytes(content)
    assert "bad file" in cli("import", DATA / "ort-profiles/cpu-1.12.0.json", tmp_path / "bad file", status=2).err
    assert cli.dump() == before


def test_the_store_itself_is_no_export(cli):
    cli("import", CPU_PROFILE)
    assert "not an Nsight" in cli("import", cli.db, status=2).err


names = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(
    ['},{"cat":', '"},\n{"name":"', "model_run"]
)
events = st.builds(event, st.sampled_from(["Session", "Node"]), names, st.integers(0, 10**12), st.integers(0, 10**9))


@quick
@given(st.lists(events, min_size=1, max_size=30), st.integers(8, 400), st.sampled_from([None, 1]))
def test_any_events_survive_any_chunking(tmp_path_factory, events, chunk, indent):
    events = [each | {"args": {"inner": [{"ts": 1}, {"name": each["name"]}]}} for each in events]
    path = tmp_path_factory.mktemp("chunks") / "p.json"
    path.write_text(json.dumps(events, indent=indent, ensure_ascii=False), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ort_events, "CHUNK_CHARACTERS", chunk)
        profile = read(path)
    found = [(ts, dur, profile.labels[label].name) for ts, dur, label, *_ in profile.timings.tolist()]
    assert sorted(found) == sorted((each["ts"] * 1000, each["dur"] * 1000, each["name"]) for each in events)


@quick
@given(st.sampled_from([CPU_PROFILE, NSIGHT_BAD]), st.floats(0, 1), st.binary(min_size=1, max_size=40))
def test_damage_anywhere_is_read_or_refused_clearly(tmp_path_factory, source, where, damage):
    data = bytearray(source.read_bytes())
    start = int(where * (len(data) - 1))
    data[start : start + len(damage)] = damage
    path = tmp_path_factory.mktemp("damage") / "damaged"
    path.write_bytes(data)
    with suppress(BadData):
        assert (read(path).timings["dur"] >= 0).all()
