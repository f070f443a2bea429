"""A small inference server. Each request runs lrn.onnx once, on values that its body seeds:

ort-bisect run 1.20.0 1.21.1 --request 'http://localhost:{port}/' -- python examples/serve.py
"""

import json
import os
import time
import uuid
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnxruntime as ort

session = ort.InferenceSession(str(Path(__file__).with_name("lrn.onnx")), providers=["CPUExecutionProvider"])
(image,) = session.get_inputs()


@lru_cache
def image_of(seed):
    return np.random.default_rng(seed).random(image.shape, np.float32)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(seed=0)

    def do_POST(self):
        self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["seed"])

    def answer(self, seed):
        (features,) = session.run(None, {image.name: image_of(seed)})
        answer = {"id": str(uuid.uuid4()), "created": int(time.time()), "scores": features[0, :4, 0, 0].tolist()}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", 8000))), Handler).serve_forever()
