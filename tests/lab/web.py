"""A small HTTP server for emulators: a thread for each connection, and no polling."""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes
    peer: str


@dataclass
class Response:
    status: int = 200
    body: object = b""  # Bytes, text, or anything else, which is sent as JSON.
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        request = Request(self.command, url.path, query, self.headers, body, self.client_address[0])
        response = self.server.handle(request)
        if response is None:
            self.close_connection = True
            return
        body, headers = response.body, dict(response.headers)
        if not isinstance(body, (bytes, str)):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json")
        body = body.encode() if isinstance(body, str) else body
        self.send_response_only(response.status)
        for name, value in {"Date": self.date_time_string(), "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass


class Server:
    """Answers each Request on a listening socket with handle(request): a Response, or None to hang up."""

    def __init__(self, listener, handle):
        self.handle = handle
        self.address, self.port = listener.getsockname()
        self._listener = listener
        self._connections = set()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self):
        for sock in [self._listener, *self._connections]:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        self._acceptor.join(60)

    def _accept(self):
        with self._listener, contextlib.suppress(OSError):
            while True:
                connection, peer = self._listener.accept()
                self._connections.add(connection)
                threading.Thread(target=self._serve, args=(connection, peer), daemon=True).start()

    def _serve(self, connection, peer):
        with connection, contextlib.suppress(OSError):
            _Handler(connection, peer, self)
        self._connections.discard(connection)
