"""`server.py PORT WAY` is a server that behaves in one of several ways, and writes down the requests that it gets."""

import json
import os
import signal
import sys
import time
import uuid
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnxruntime as ort

port, way = int(sys.argv[1]), sys.argv[2]
# As uvicorn does: its own handler while the session is made, and in the end the default again.
signal.signal(signal.SIGTERM, lambda *_: (signal.signal(signal.SIGTERM, signal.SIG_DFL), signal.raise_signal(15)))
session = ort.InferenceSession("neg.onnx", providers=["CPUExecutionProvider"])
seen = []


def infer(body):
    return session.run(None, {"x": np.full(4, len(body) + 0.5, np.float32)})[0]


cache_of_infer = lru_cache(infer)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        seen.append(body)
        with open("requests.jsonl", "a") as log:  # noqa: PTH123
            print(json.dumps([self.command, self.path, dict(self.headers), body.decode("latin-1")]), file=log)
        status = 200
        if way == "late" and len(seen) < 3:
            status = 503
        if way == "failing" and len(seen) > 3:
            status = 500
        if way == "redirecting":
            status = 307
        if way == "crashing" and len(seen) > 3:
            os.abort()
        time.sleep({"silent": 1000, "slow": 0.02}.get(way, 0))
        y = (cache_of_infer if way == "caching" else infer)(body)
        answer = {"id": str(uuid.uuid4()), "pid": os.getpid(), "version": ort.__version__, "y": y.tolist()}
        answer["secret-key"] = "other-secret" if way == "changing" and ort.__version__ >= "1.21" else "secret"
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET


server = HTTPServer(("127.0.0.1", port), Handler)
if way == "workers" and os.fork() == 0:
    with open("worker.pid", "w") as file:  # noqa: PTH123
        print(os.getpid(), file=file)
server.serve_forever()
