"""Private values, paths and people's names, wherever they are repeated."""

import json
import re
from dataclasses import replace
from importlib import resources

import pytest

from ort_bisect.share.redaction import Redactor
from ort_common.sentences import option_value, private, say
from ort_common.system.shell import quoted
from ort_harness.plan import Plan, StagePlan
from ort_profiles.diff import diff
from ort_profiles.importing import import_profile
from ort_profiles.profiles import load_profile
from ort_profiles.records import ProfileContext, ProfileFile, Remedy, Result, Sample
from ort_profiles.runs import add_sample, finish_run, start_run
from ort_profiles.store import Store
from recordings import CUDA, SETUP, Cli, node, session, write
from shared_files import everything_shared, leaks
from stored_run import keep_only_the_english

PLOTLY = resources.files("plotly").joinpath("package_data/plotly.min.js").read_bytes()


def store_sides(cli, folder, name="n", options=({}, {}), notes=(), error=None, remedies=(), op_type="Conv", **setup):
    plans = [
        Plan("w", stages=[StagePlan("infer", "m.onnx", config_entries=each, provider_options={CUDA: each})], env=each)
        for each in options
    ]
    with Store.open(cli.db) as store:
        run_id = start_run(store, replace(SETUP, workloads=[plan.as_json() for plan in plans], **setup))
        add_sample(store, run_id, Sample("1.13.2", 0, "search", 0, None, error))
        for side, dur, given in zip(("good", "bad"), (100, 900), options, strict=True):
            file = ProfileFile(write(folder / f"{side}.json", session([[node(name, op_type, dur)]] * 9)), "infer")
            settings = {f"infer.{where}{key}": value for key, value in given.items() for where in ("", f"{CUDA}.")}
            import_profile(store, side, [file], context=ProfileContext(side, settings), run_id=run_id)
        findings = diff(load_profile(store, "good"), load_profile(store, "bad"))
        finish_run(
            store,
            run_id,
            Result(
                "range",
                say("It changed."),
                findings=findings,
                notes=list(notes),
                remedies=list(remedies),
                profiles=("good", "bad"),
            ),
        )


@pytest.mark.parametrize("kind", ["run", "old run", "profiles"])
def test_only_harmless_options_show_their_values(cli, tmp_path, kind):
    source = ("--profile=good", "--profile=bad") if kind == "profiles" else ()
    keys = ("my.apikey", "ep.accessToken", "decryptionKey", "innocent", "vendor.device_id")
    sides = [
        {key: f"Zq{side}x{key[-3:]}" for key in keys} | {"pin": f"739{side}", "use_tf32": side} for side in ("0", "1")
    ]
    store_sides(cli, tmp_path, options=sides, notes=["1.13.1 lacks the option innocent=Zq0xent, and ran without it."])
    if kind == "old run":
        keep_only_the_english(cli.db)
    files = everything_shared(cli, tmp_path, *source)
    assert leaks(files, (b"Zq0x", b"Zq1x", b"to 7390", b"to 7391", b'"7390"', b'"7391"')) == []
    texts = [finding["text"] for finding in json.loads(files["findings.json"])["findings"]]
    assert {"use_tf32 changed from 0 to 1.", "my.apikey changed from (hidden) to (hidden 2)."} <= set(texts)
    assert source or b"hidden" not in files["workload.toml"] + files["repro.json"]


@pytest.mark.parametrize(
    ("name", "shared"),
    [
        ("/mnt/acme/export/Conv_3", "redacted1/Conv_3"),
        ("/root/acme.py:12", "redacted1"),
        ("/tank7/acme/layer.0/MatMul", "redacted1/layer.0/MatMul"),
        ("/net/filer/acme/Add", "redacted1/Add"),
        ("/model/acme/weights.onnx", "redacted1"),
        ("fused /srv/my acme clips/a_nchwc", "fused redacted1_nchwc"),
        ("Conv_/zfs/acme", "Conv_redacted1"),
        ("scope/home/acme/Relu", "scoperedacted1/Relu"),
        ("D:\\acme\\net.onnx", "redacted1"),
        ("\\\\filer\\acme", "redacted1"),
        ("~acme/clips", "redacted1"),
        ("s3://acme/m", "redacted1/m"),
        *((name, name) for name in ("/encoder/layer.0/mixer/MatMul", "/mine/Gemm", "/Add_1", "tower/dense/BiasAdd")),
        *((name, name) for name in ("/model.22/cv2.0/Conv_output_0_nchwc", "/down_blocks.0/resnets.1/Conv", "a / b")),
    ],
)
def test_a_path_leaves_a_name_and_a_modules_scope_stays(name, shared):
    assert Redactor().name(name) == shared


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("cannot open /opt/my models/a.onnx today", "cannot open (hidden) today"),
        ("see 'C:\\Users\\me\\a.txt'", "see '(hidden)'"),
        ("from https://me:pw@example.org/simple now", "from (hidden) now"),
        ("~/clips and more", "(hidden) and more"),
        ("nodes /fc/Gemm, /zfs/acme/b slowed", "nodes /fc/Gemm, (hidden) slowed"),
        ("pr/14719 is 1.5x slower in load / run, 2 ms/item", "pr/14719 is 1.5x slower in load / run, 2 ms/item"),
    ],
)
def test_paths_are_taken_out_of_free_text(text, shared):
    assert Redactor().text(text) == shared


@pytest.mark.parametrize("name", ["/mnt/acme corp/Conv", "/tank/acme/" + "deep/" * 40 + "Conv"], ids=["short", "cut"])
@pytest.mark.parametrize("is_old", [False, True])
def test_a_finding_loses_the_path_and_keeps_its_figures(cli, tmp_path, name, is_old):
    store_sides(cli, tmp_path, name)
    if is_old:
        keep_only_the_english(cli.db)
    files = everything_shared(cli, tmp_path)
    assert leaks(files, (b"acme", b"corp", b"/mnt/")) == []
    assert b"from 100 \xc2\xb5s to 900 \xc2\xb5s an item (9.00x)" in files["issue.md"]


def test_nobodys_name_leaves_in_a_profiles_name(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "exampleuser")
    for name, dur in (("Exampleuser_old", 100), ("examplecustomer-new-1.14.0", 900)):
        cli("import", write(tmp_path / f"{name}.json", session([[node("exampleuser_conv", "Conv", dur)]] * 9)))
    files = everything_shared(cli, tmp_path)
    assert leaks(files, (b"xampleuser", b"examplecustomer")) == []
    theirs = Cli(tmp_path / "theirs.db").json("import", tmp_path / "out.zip")["profiles"]
    assert [re.sub(r"redacted\d+", "", row["name"]) for row in theirs] == ["_old", "-new-1.14.0"]


def test_every_note_of_an_old_run_is_shared_up_to_what_it_quotes(cli, tmp_path):
    whole = [
        "Part of it is undone from 1.13.1 to 1.14.0: 0.071x (95% interval 0.069 to 0.075).",
        "Left out for want of a wheel for this Python: 1.12.0, 1.12.1.",
        "On 1.14.0, stage 'infer' died of SIGSEGV (Segmentation fault).",
    ]
    error = "the command exited with status 1: the token is 4711"
    cut = {
        f"On 1.13.2, {error}.": "On 1.13.2, the command exited with status 1: (hidden).",
        "No profiles could be had: no record 12 of Acme.": "No profiles could be had: (hidden).",
        "It did not get it (failure 100: on gpu07acme).": "It did not get it (hidden).",
        "To follow that, run `ort-bisect run --metric load -- app --pin 4821`.": "To follow that, use --metric load.",
        "The build log is in /srv/home of acme.": "The build log is in (hidden) of (hidden).",
    }
    store_sides(cli, tmp_path, notes=[*whole, *cut], error=error)
    keep_only_the_english(cli.db)
    files = everything_shared(cli, tmp_path)
    assert json.loads(files["run.json"])["result"]["notes"] == [*whole, *cut.values()]
    assert all(whole[0].encode() in files[name] for name in ("out.md", "out.html"))


@pytest.mark.parametrize("options", [(), ("--hide-names",)])
def test_a_secret_that_is_a_common_word_is_hidden_too(cli, tmp_path, options):
    notes = [say("It said: {error}.", error=private("the password is wrong")), "The password was not declared."]
    store_sides(cli, tmp_path, "password_conv", options=({"key": "password"}, {"key": "secret"}), notes=notes)
    files = everything_shared(cli, tmp_path, *options)
    files = {name: data.replace(PLOTLY, b"") for name, data in files.items() if not name.startswith("runner/")}
    assert leaks(files, (b"password", b"secret", b"is wrong")) == []
    assert json.loads(files["run.json"])["result"]["notes"] == ["It said: (hidden).", "(hidden)"]


def test_a_secret_that_is_one_of_our_own_keys_or_values_changes_none_of_them(cli, tmp_path):
    words = ("range", "search", "stages", "Session", "other", "CPUExecutionProvider", "min_effect")
    store_sides(cli, tmp_path, options=[{word.upper(): word for word in words}] * 2, settings={"min_effect": "5"})
    cli("bundle", tmp_path / "out.zip")
    theirs = Cli(tmp_path / "theirs.db")
    theirs("import", tmp_path / "out.zip")
    for query in ("verdict, settings FROM run", "purpose FROM sample", "name, category, kind, provider FROM slice"):
        assert theirs.json("sql", f"SELECT {query}") == cli.json("sql", f"SELECT {query}")


def test_a_short_private_value_stays_out_of_an_experiments_label_and_its_remedy(cli, tmp_path):
    value = option_value("session.pin", "739")
    remedy = Remedy(
        kind="setting",
        text=say("With session.pin={value} it is well.", value=value),
        settings={"config": {"session.pin": "739"}},
        ratio=1,
        interval=None,
        code='options.add_session_config_entry("session.pin", "739")',
    )
    store_sides(cli, tmp_path, options=({"session.pin": "739"}, {"session.pin": "0"}), remedies=[remedy])
    with Store.open(cli.db) as store:
        add_sample(store, 1, Sample("1.14.0 (with session.pin=739)", 1, "remedy", 0, 1))
    files = everything_shared(cli, tmp_path)
    assert leaks(files, (b"pin=739", b'pin": "739', b'pin", "739', b'pin\\", \\"739')) == []
    assert b"With session.pin=(hidden) it is well." in files["issue.md"]


def test_hidden_names_hide_the_graph_that_a_compiled_operator_is_called_after(cli, tmp_path):
    compiled = "TRTKernel_graph_acme_1"
    store_sides(cli, tmp_path, f"Provider_{compiled}_0", op_type=compiled)
    for _ in ("with fields", "without"):
        files = everything_shared(cli, tmp_path, "--hide-names")
        assert leaks(files, [b"acme"]) == []
        assert b"Subgraph slowed" in files["issue.md"]
        keep_only_the_english(cli.db)


def test_the_number_of_callers_and_the_direction_of_a_printed_figure_are_no_secret(cli, tmp_path):
    file = ProfileFile(write(tmp_path / "a.json", session([[node("n", "Conv", 100)]] * 9)), "infer")
    settings = {"infer.callers": "4", "infer.reload_every": "never"}
    plan = Plan("w", command=["app"], higher_is_better=True)
    with Store.open(cli.db) as store:
        run_id = start_run(store, replace(SETUP, workloads=[plan.as_json()]))
        name = import_profile(store, "good", [file], context=ProfileContext("good", settings), run_id=run_id)
        finish_run(store, run_id, Result("none", say("No change."), profiles=(name, name)))
    files = everything_shared(cli, tmp_path)
    assert json.loads(files["profiles/0.json"])["context"]["settings"] == settings
    assert json.loads(files["run.json"])["setup"]["workloads"][0]["higher_is_better"]


def test_an_unknown_setting_and_a_build_flag_stay_out_and_other_options_go_in(cli, tmp_path):
    harmless = {"gpu_arch": "90", "full_builds": True, "operators": ["Conv", "Relu"]}
    question = {"candidates": [], "options": {"build_flags": ["--licence=Zq9x"], **harmless}}
    store_sides(cli, tmp_path, "Zq9x", question=question, settings={"python": "3.10", "later": "Zq8x"})
    files = everything_shared(cli, tmp_path)
    assert leaks(files, (b"Zq9x", b"Zq8x")) == []
    assert f"--gpu-arch 90 --full-builds --operators {quoted('Conv,Relu')}".encode() in files["issue.md"]


def test_a_token_in_a_url_that_was_taken_for_a_file_is_not_printed(cli):
    url = "https://me:Zq7x@localhost/good.json?sig=Zq7x"
    for arguments in (["import", url], ["diff", url, url]):
        printed = cli(*arguments, status=2).err
        assert "localhost" in printed
        assert "Zq7x" not in printed
