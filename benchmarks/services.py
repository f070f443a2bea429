"""The wait for `compare` of a FastAPI service with two workers, with servers that take turns or run alone.

python benchmarks/services.py [--one-at-a-time] [options of `ort-bisect compare`]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = Path(__file__).parent.parent / "examples" / "lrn.onnx"
APP = f"""
import time, uuid
import numpy as np, onnxruntime as ort
from fastapi import FastAPI
session = ort.InferenceSession({str(MODEL.absolute())!r}, providers=["CPUExecutionProvider"])
(image,) = session.get_inputs()
app = FastAPI()
@app.post("/predict")
def predict(asked: dict):
    (y,) = session.run(None, {{image.name: np.random.default_rng(asked["seed"]).random(image.shape, np.float32)}})
    return {{"id": str(uuid.uuid4()), "created": int(time.time()), "scores": y[0, :8, 0, 0].tolist()}}
"""
COMPARE = "compare 1.20.1 1.21.0 --device=cpu --threads=1 --no-remedies --db=r.db --package=fastapi --package=uvicorn"


def main(*options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(APP, "utf-8")
        Path(folder, "body.json").write_text('{"seed": 1}', "utf-8")
        request = ["--request=http://localhost:{port}/predict", "--request-body=body.json"]
        server = ["uvicorn", "app:app", "--port={port}", "--workers=2"]
        started = time.monotonic()
        command = [sys.executable, "-m", "ort_bisect", *COMPARE.split(), *request, *options, "--", *server]
        subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL)
        print(f"{time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
