"""A small inference server, for serve_and_load.sh to measure. Each GET runs lrn.onnx once."""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import onnxruntime as ort

session = ort.InferenceSession(str(Path(__file__).with_name("lrn.onnx")), providers=["CPUExecutionProvider"])
(image,) = session.get_inputs()
feeds = {image.name: np.random.default_rng(0).random(image.shape, np.float32)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        (features,) = session.run(None, feeds)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{features.mean():.4f}\n".encode())


HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), Handler).serve_forever()
