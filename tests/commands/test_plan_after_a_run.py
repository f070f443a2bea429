"""What `plan` takes from the store."""

from types import SimpleNamespace

from ort_bisect.candidates.candidate import Candidate
from ort_bisect.commands import plan
from ort_bisect.narrow.known_evidence import StepEvidence, stored_evidence
from ort_bisect.options import Options
from ort_bisect.progress import Notes
from ort_bisect.suspects import Evidence
from ort_common.devices import CPU


def test_the_other_steps_of_the_run_are_named(monkeypatch):
    line = [SimpleNamespace(candidate=Candidate(name, "release", None)) for name in ("1.0", "1.1", "1.2", "1.3")]
    steps = [StepEvidence(*ends, None, Evidence()) for ends in (("1.2", "1.3"), ("1.0", "1.1"), ("1.2", "1.3"))]
    question = {"options": {"command": [], "find_fix": False}}
    setup = SimpleNamespace(device="cpu", metric="time", settings={"workload": "model.onnx"}, question=question)
    monkeypatch.setattr(plan, "stored_evidence", lambda db: [(1, setup, steps)])
    notes = Notes()
    part, _ = plan._as_in_earlier_run(Options(), CPU, None, line, None, notes)
    assert part == line[2:]
    assert notes.texts[1:] == ["That run also found a step from 1.0 to 1.1. For its commits, give `plan` those two."]


def test_a_store_that_cannot_be_used_has_no_evidence(tmp_path):
    assert list(stored_evidence(tmp_path)) == []
