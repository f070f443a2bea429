"""What `plan` takes from the store."""

from types import SimpleNamespace

import pytest

from ort_bisect.candidates.candidate import Candidate
from ort_bisect.commands import plan
from ort_bisect.narrow.known_evidence import StepEvidence, stored_evidence
from ort_bisect.options import Options
from ort_bisect.progress import Notes
from ort_bisect.question import Question
from ort_bisect.suspects import Evidence
from ort_common.devices import CPU


@pytest.fixture
def after_a_run(monkeypatch, tmp_path):
    """The releases and notes of a plan, after a run of `old/model.onnx` that found two steps."""
    line = [SimpleNamespace(candidate=Candidate(name, "release", None)) for name in ("1.0", "1.1", "1.2", "1.3")]
    steps = [StepEvidence(*ends, None, Evidence()) for ends in (("1.2", "1.3"), ("1.0", "1.1"), ("1.2", "1.3"))]
    monkeypatch.chdir(tmp_path)
    question = Question(["1.0", "1.3"], Options(workload="old/model.onnx")).as_json()
    setup = SimpleNamespace(device="cpu", metric="time", settings={"workload": "model.onnx"}, question=question)
    monkeypatch.setattr(plan, "stored_evidence", lambda db: [(1, setup, steps)])

    def planned(**options):
        notes = Notes()
        part, _ = plan._as_in_earlier_run(Options(**options), CPU, line, None, notes)
        return [each.candidate.name for each in part], notes.texts

    return planned


def test_the_other_steps_of_the_run_are_named(after_a_run):
    releases, notes = after_a_run()
    assert releases == ["1.2", "1.3"]
    assert notes[1:] == ["That run also found a step from 1.0 to 1.1. For its commits, give `plan` those two."]


def test_a_run_of_another_file_with_the_same_name_is_no_guide(after_a_run):
    assert after_a_run(workload="old/model.onnx")[0] == ["1.2", "1.3"]
    assert after_a_run(workload="new/model.onnx") == (["1.0", "1.1", "1.2", "1.3"], [])


def test_a_store_that_cannot_be_used_has_no_evidence(tmp_path):
    assert list(stored_evidence(tmp_path)) == []
