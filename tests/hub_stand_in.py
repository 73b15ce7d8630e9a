"""A stand-in for the Hub, on loopback: downloads, commits, and Spaces that really start."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "1" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {}  # by (repository, file); a Space's name starts with spaces/
        self.downloads = []
        self.cuts_off = False
        self.answers = threading.Event()  # until it is set, a request hangs
        self.answers.set()
        self.repositories = {}  # the settings of each
        self.last_build = []  # the stages of it that are still reported after a commit
        self.secrets = {}
        self.stages = ["BUILDING", "RUNNING"]  # each is reported once, and the last for good
        self.start_space = None  # given the Space's files, returns its address
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def files_of(self, repository):
        return {name: data for (owner, name), data in self.files.items() if owner == repository}


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.answers.wait()
        repository, _, rest = unquote(self.path).strip("/").partition("/resolve/")
        revision, _, file = rest.partition("/")
        data = self.server.files.get((repository, file))
        self.send_response(404 if data is None else 200)
        if data is None:
            self.send_header("X-Error-Code", "RepoNotFound")
        else:
            self.send_header("ETag", f'"{hashlib.sha256(data).hexdigest()}"')
            self.send_header("X-Repo-Commit", COMMIT if revision == "main" else revision)
        self.send_header("Content-Length", str(len(data or b"")))
        self.end_headers()
        return data or b""

    def do_GET(self):
        if self.path.startswith("/api/"):
            self._describe(*self._route())
            return
        data = self.do_HEAD()
        self.server.downloads.append(self.path)
        self.wfile.write(data[: len(data) // 2] if self.server.cuts_off else data)

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/api/validate-yaml":
            return self._reply({})
        if self.headers.get("Authorization") != "Bearer hf_test":
            return self._reply({"error": "Invalid credentials"}, 401)
        if self.path == "/api/repos/create":
            asked = json.loads(body)
            name = "spaces/" * (asked.get("type") == "space") + "{organization}/{name}".format(
                **asked
            )
            hub.repositories[name] = asked
            return self._reply({"url": f"{hub.address}/{name}"})
        repository, action = self._route()
        if action == "preupload":
            how = {"uploadMode": "regular", "shouldIgnore": False}
            return self._reply({"files": [f | how for f in json.loads(body)["files"]]})
        if action == "commit":
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    data = base64.b64decode(line["value"]["content"])
                    hub.files[repository, line["value"]["path"]] = data
                elif line["key"] == "deletedFile":
                    del hub.files[repository, line["value"]["path"]]
            url = f"{hub.address}/{repository}/commit/{COMMIT}"
            return self._reply({"commitOid": COMMIT, "commitUrl": url})
        if action in ("secrets", "variables"):
            hub.secrets[json.loads(body)["key"]] = json.loads(body)["value"]
        else:
            asked = json.loads(body)
            names = {"flavor": "hardware", "seconds": "sleepTimeSeconds"}
            hub.repositories[repository] |= {names.get(k, k): value for k, value in asked.items()}
        return self._reply({"stage": "BUILDING"})

    do_PUT = do_POST

    def _route(self):
        _, _, kind, owner, name, *rest = urlsplit(self.path).path.split("/")
        return "spaces/" * (kind == "spaces") + f"{owner}/{name}", rest[0] if rest else ""

    def _describe(self, repository, action):
        hub = self.server
        if repository not in hub.repositories:
            self._reply({"error": "Repository not found"}, 404)
        elif action == "tree":
            files = hub.files_of(repository)
            self._reply([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files])
        elif action == "runtime":
            settings = hub.repositories[repository]
            runtime = {"hardware": {"requested": settings.get("hardware")}}
            runtime["gcTimeout"] = settings.get("sleepTimeSeconds")
            if hub.last_build:
                self._reply(runtime | {"stage": hub.last_build.pop(0), "sha": "0" * 40})
                return
            stage = hub.stages.pop(0) if len(hub.stages) > 1 else hub.stages[0]
            self._reply(runtime | {"stage": stage, "sha": COMMIT})
        else:
            is_running = (
                repository.startswith("spaces/") and hub.start_space and hub.stages == ["RUNNING"]
            )
            host = hub.start_space(hub.files_of(repository)) if is_running else None
            is_private = hub.repositories[repository].get("visibility") == "private"
            name = repository.removeprefix("spaces/")
            self._reply({"id": name, "host": host, "private": is_private})

    def _reply(self, body, status=200):
        data = json.dumps(body).encode()
        self.send_response(status)
        if status == 404:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
