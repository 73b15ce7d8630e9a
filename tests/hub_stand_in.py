"""A stand-in for the Hub's download protocol, on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {}  # by (repository, file)
        self.downloads = []
        self.cuts_off = False
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        repository, _, rest = self.path.strip("/").partition("/resolve/")
        revision, _, file = rest.partition("/")
        data = self.server.files.get((repository, file))
        self.send_response(404 if data is None else 200)
        if data is None:
            self.send_header("X-Error-Code", "RepoNotFound")
        else:
            self.send_header("ETag", f'"{hashlib.sha256(data).hexdigest()}"')
            self.send_header("X-Repo-Commit", "1" * 40 if revision == "main" else revision)
        self.send_header("Content-Length", str(len(data or b"")))
        self.end_headers()
        return data or b""

    def do_GET(self):
        data = self.do_HEAD()
        self.server.downloads.append(self.path)
        self.wfile.write(data[: len(data) // 2] if self.server.cuts_off else data)

    def log_message(self, *_):
        pass
