"""A server on loopback, and a visitor that sends it what the page's own script would."""

import base64
import contextlib
import itertools
import os
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import httpx2
import psutil

from adapt.errors import Refusal

_PATIENCE = 900  # seconds


class Server:
    def __init__(self, cache: Path) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        environment = {k: v for k, v in os.environ.items() if k != "SHIFT_LAB_PASSWORD"}
        environment |= {"SHIFT_LAB_CACHE": str(cache), "GRADIO_TEMP_DIR": str(cache / "uploads")}
        command = ["-m", "adapt", "serve", "--host", "127.0.0.1", "--port", str(port)]
        self.process = psutil.Popen(
            [sys.executable, *command], env=environment, stdout=subprocess.DEVNULL
        )
        self.client = httpx2.Client(
            base_url=f"http://127.0.0.1:{port}",
            timeout=_PATIENCE,
            limits=httpx2.Limits(max_connections=None),
            trust_env=False,
        )

    def __enter__(self) -> "Server":
        deadline = time.monotonic() + _PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx2.TransportError):
                self.config = self.client.get("/config").json()
                while self.process.cpu_percent(2) > 30 and time.monotonic() < deadline:
                    pass  # it is warming up
                return self
            time.sleep(0.5)
        self.process.kill()
        raise Refusal("The server did not start.")

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.process.kill()
        self.process.wait()


class Browser:
    """Components are found by their `elem_id`."""

    def __init__(self, server: Server, query: str) -> None:
        self._client, self._query = server.client, query
        components = server.config["components"]
        self._ids = {c["props"].get("elem_id"): str(c["id"]) for c in components}
        (self._wire,) = (c["id"] for c in components if "wiring" in c["props"].get("props", {}))
        self._identity = {"page": secrets.token_hex(), "browser": secrets.token_hex()}
        self._values: dict[str, Any] = {}
        self._numbers, self._replies = itertools.count(1), 0
        self._exchange()

    def __getitem__(self, name: str) -> Any:
        return self._values[self._ids[name]]

    def upload(self, tab: str, file: Path) -> None:
        files = {"files": (file.name, file.read_bytes())}
        self.do(tab, "upload", self._client.post("/gradio_api/upload", files=files).json()[0])

    def start(self, tab: str, action: str, *given: Any) -> dict[str, Any]:
        return self._exchange(actions=[(next(self._numbers), tab, action, given)])

    def do(self, tab: str, action: str, *given: Any) -> None:
        """Until the page would show its outcome."""
        reply = self.start(tab, action, *given)
        while not reply["rest"]:
            reply = self._exchange()

    def download(self, tab: str, name: str) -> bytes | None:
        files = self.start(tab, "download", name)["files"]
        return base64.b64decode(files[0][1]) if files else None

    def close(self) -> None:
        self._exchange(has_left=True)

    def _exchange(self, **more: Any) -> dict[str, Any]:
        data = self._identity | {"address": f"/?{self._query}", "replies": self._replies} | more
        body = {"component_id": self._wire, "fn_name": "exchange", "session_hash": "page"}
        response = self._client.post("/gradio_api/component_server", json=body | {"data": data})
        reply = response.raise_for_status().json()
        self._replies = reply.get("number", 0)
        self._values |= {
            n: new["value"] for n, new in reply.get("patch", {}).items() if "value" in new
        }
        return reply
