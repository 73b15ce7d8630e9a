"""A network between the browser and the server, on loopback, that can fail."""

import contextlib
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, server_address):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.is_up, self.open = urlsplit(server_address).port, True, set()
        self.address = f"http://127.0.0.1:{self.server_address[1]}/"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @contextlib.contextmanager
    def down(self):
        self.is_up = False
        for connection in list(self.open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        yield
        self.is_up = True


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        if self.server.is_up:
            with socket.create_connection(("127.0.0.1", self.server.port)) as onward:
                self.server.open.add(self.request)
                threading.Thread(target=_pipe, args=[onward, self.request], daemon=True).start()
                _pipe(self.request, onward)
                self.server.open.discard(self.request)


def _pipe(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
