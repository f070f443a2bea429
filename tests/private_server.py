"""A server on loopback that gives a folder's files, or its git repository, to those who know the password."""

import base64
import os
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

PASSWORD = "planted-7f3a9c"


class _Handler(SimpleHTTPRequestHandler):
    def do_POST(self):
        self.send_head()

    def _answer_git(self):
        path, _, query = self.path.partition("?")
        request = {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
        request["CONTENT_TYPE"] = self.headers.get("Content-Type", "")
        env = os.environ | request | {"GIT_PROJECT_ROOT": self.directory, "GIT_HTTP_EXPORT_ALL": "1"}
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + subprocess.check_output(["git", "http-backend"], input=body, env=env))

    def send_head(self):
        if base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).endswith(PASSWORD.encode()):
            return self._answer_git() if self.path.startswith("/.git/") else super().send_head()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="private"')
        self.send_header("Content-Length", "0")
        self.end_headers()
        return None

    def log_message(self, *_):
        pass


@contextmanager
def private_server(folder):
    """Yields its URL, password included."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def files_with_the_password(folder):
    return [file for file in folder.rglob("*") if file.is_file() and PASSWORD.encode() in file.read_bytes()]
