"""A finished run of recorded profiles, with something private wherever a real one can have it."""

from dataclasses import replace
from pathlib import Path

import onnx

from ort_bisect.share.measured_files import with_checksums
from ort_common.sentences import named, private, say
from ort_harness.plan import Plan
from ort_harness.timed_calls import timed_calls
from ort_harness.workload.loading import Overrides, load_plan
from ort_profiles.diff import diff
from ort_profiles.importing import import_profile
from ort_profiles.profiles import load_profile
from ort_profiles.records import (
    CandidateLevel,
    ProfileContext,
    ProfileFile,
    Result,
    Sample,
    StageTimes,
    Step,
    SuspectCommit,
)
from ort_profiles.runs import add_sample, finish_run, start_run
from ort_profiles.store import Store
from recordings import DATA, SETUP

PRIVATE = "k7Qprivate"
GOOD, BAD = "1.20.1", "1.21.0"
RECORDED = Path(__file__).parent / "profiles/recorded"
WORKLOAD = f"""
seed = 5
packages = ["https://example.org/{PRIVATE}.whl"]
env = {{ API_TOKEN = "{PRIVATE}", OMP_NUM_THREADS = 3 }}

[[stage]]
name = "infer"
model = "{PRIVATE}.onnx"
threads = 1
session_options = {{ graph_optimization_level = "all" }}
config = {{ "session.intra_op.allow_spinning" = "0", "session.external_file_name" = "{PRIVATE}" }}
inputs.x.range = [0, 2]
"""


def store_run(db: Path, folder: Path, subject: str = "Speed up LRN", metric="time", remedies=(), checks=()) -> Plan:
    home = folder / f"home of {PRIVATE}"
    home.mkdir()
    model = onnx.load(DATA / "regressions/cnn_lrn.onnx")
    model.graph.node[0].doc_string = f"{home}/train.py(12): forward"
    onnx.save(model, home / f"{PRIVATE}.onnx")
    (home / "service.toml").write_text(WORKLOAD)
    plan = load_plan(home / "service.toml", Overrides(), builtin_folder=folder, scratch=folder)
    arguments = ["run", GOOD, BAD, "-w", f"{home}/service.toml", "--min-effect=7", "--build-command", PRIVATE]
    setup = replace(SETUP, good=GOOD, bad=BAD, metric=metric, arguments=arguments, workloads=[with_checksums(plan)])
    with Store.open(db) as store:
        run_id = start_run(store, setup)
        add_sample(store, run_id, Sample("1.20.2", 0, "search", 1, None, error=f"cannot load {PRIVATE}"))
        names = []
        for candidate, time in ((GOOD, 1.6e6), (BAD, 1.9e6)):
            stages = {"infer": StageTimes(time, 1.1 * time, 1.2 * time)}
            calls = timed_calls([time + 1000] * 20, {"infer": [time] * 20})
            add_sample(store, run_id, Sample(candidate, 0, "search", 1, time, None, {"time": time}, stages, calls))
            files = [ProfileFile(RECORDED / f"cnn_lrn-{candidate}.json.gz", "infer")]
            context = ProfileContext(candidate, {"infer.intra_op_num_threads": "1"})
            names.append(import_profile(store, f"run{run_id}-{candidate}", files, context=context, run_id=run_id))
        result = Result(
            "range",
            say("{bad} is 1.19 times slower than {good}.", bad=named(BAD), good=named(GOOD)),
            steps=[Step(GOOD, BAD, 1.19, (1.15, 1.23))],
            findings=diff(*(load_profile(store, name) for name in names)),
            notes=[say("The build log is in {folder}.", folder=private(home))],
            candidates=[
                CandidateLevel(GOOD, "release", ratio=1, interval=(1, 1)),
                CandidateLevel("1.20.2", "release", untestable=f"{PRIVATE} failed"),
                CandidateLevel(BAD, "release", subject, ratio=1.19, interval=(1.15, 1.23)),
            ],
            remedies=list(remedies),
            checks=dict(checks),
            suspects=[
                SuspectCommit("5" * 40, "Mend LRN", [], 0.7, "changes LRN's kernel", BAD, lines=["a.cc", PRIVATE])
            ],
            sides=(GOOD, BAD),
            profiles=(names[0], names[1]),
        )
        finish_run(store, run_id, result, [{"error": PRIVATE}])
    return plan


def keep_only_the_english(db: Path) -> None:
    """Leaves each result as it was stored before sentences had fields."""
    with Store.open(db) as store, store.transaction():
        store.db.execute("UPDATE run SET result = json_remove(result, '$.sentences')")
