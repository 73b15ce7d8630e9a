"""A server on loopback, and a visitor that sends it what the page's own script would."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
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
        self._client, self._query, self._session = server.client, query, secrets.token_hex(6)
        components, self._events = server.config["components"], server.config["dependencies"]
        self._ids = {c["props"].get("elem_id"): c["id"] for c in components}
        self._values = {c["id"]: c["props"].get("value") for c in components}
        heartbeat = self._client.build_request("GET", f"/gradio_api/heartbeat/{self._session}")
        self._heartbeat = self._client.send(heartbeat, stream=True)
        self._pending: dict[str, list[int]] = {}  # the outputs of each event under way
        self._join(next(e for e in self._events if e["targets"][0][1] == "load"))
        self.wait()

    def __getitem__(self, name: str) -> Any:
        return self._values[self._ids[name]]

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[self._ids[name]] = value

    def upload(self, name: str, file: Path, event: str) -> None:
        sent = self._client.post(
            "/gradio_api/upload", files={"files": (file.name, file.read_bytes())}
        )
        self[name] = {"path": sent.json()[0], "meta": {"_type": "gradio.FileData"}}
        self.fire(name, event)

    def start(self, name: str, event: str = "click") -> None:
        self._join(next(e for e in self._events if [self._ids[name], event] in e["targets"]))

    def fire(self, name: str, event: str = "click") -> None:
        self.start(name, event)
        self.wait()

    def close(self) -> None:
        self._heartbeat.close()

    def _join(self, event: Mapping[str, Any]) -> None:
        data = [self._values[component] for component in event["inputs"]]
        body = {"fn_index": event["id"], "data": data, "session_hash": self._session}
        joined = self._client.post(f"/gradio_api/queue/join?{self._query}", json=body)
        self._pending[joined.raise_for_status().json()["event_id"]] = event["outputs"]

    def wait(self) -> None:
        """Until the page would show the outcome of all that has been started."""
        address = f"/gradio_api/queue/data?session_hash={self._session}"
        while self._pending:
            with self._client.stream("GET", address) as stream:
                for line in stream.iter_lines():
                    message = json.loads(line.removeprefix("data: ") or "{}")
                    # Before the last of a generator's outputs, Gradio sends only differences.
                    if message.get("msg") == "process_completed":
                        if not message["success"]:
                            raise Refusal(f"The server failed: {message['output'].get('error')}")
                        self._apply(
                            self._pending.pop(message["event_id"]), message["output"]["data"]
                        )

    def _apply(self, components: list[int], outputs: list[Any]) -> None:
        for component, output in zip(components, outputs, strict=True):
            is_update = isinstance(output, dict) and output.get("__type__") == "update"
            if not is_update or "value" in output:
                self._values[component] = output["value"] if is_update else output
