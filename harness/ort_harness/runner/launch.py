"""`python launch.py FOLDER` reads `job.json` in that folder and writes `result.json`."""

import importlib
import json
import os
import sys
import types
from pathlib import Path

if __name__ == "__main__":
    # This folder's modules must not hide the user's own of the same names.
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
    # Putting the parent folder on the path would expose the tool's own site-packages to the candidate.
    package = sys.modules["ort_runner"] = types.ModuleType("ort_runner")
    package.__path__ = [str(Path(__file__).parent)]
    folder = Path(sys.argv[1])
    job = json.loads((folder / "job.json").read_bytes())
    name = job.get("module") or ("command" if job["plan"]["command"] else "pipeline.session_job")
    module = importlib.import_module(f"ort_runner.{name}")
    if "onnxruntime" in sys.modules:
        importlib.import_module("ort_runner.common.loaded").list_extensions(folder)
    result = module.run(job, folder)
    (folder / "result.part").write_text(json.dumps(result), "utf-8")
    (folder / "result.part").replace(folder / "result.json")
    if "error" in result:
        # Other stages may be stuck inside ONNX Runtime.
        os._exit(1)
    if job.get("seat") and name != "command" and not any(stage["function"] for stage in job["plan"]["stages"]):
        importlib.import_module("ort_runner.common.turns").wait_for_turn(job["seat"], only_to_end=True)
        # Python's own way of ending takes longer than several turns.
        os._exit(0)
