"""Provides a loopback HTTP server and the AWS response and error encodings."""

import json
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, override
from xml.sax.saxutils import escape

from moto.core.request import Request


@dataclass
class HttpResponse:
    status: int
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)


def build_json_response(
    value: object, status: int = 200, headers: dict[str, str] | None = None
) -> HttpResponse:
    headers = {"Content-Type": "application/json", **(headers or {})}
    return HttpResponse(status, json.dumps(value).encode(), headers)


def build_xml_response(value: dict[str, Any], status: int = 200) -> HttpResponse:
    return HttpResponse(status, _serialize_xml(value).encode(), {"Content-Type": "text/xml"})


def _serialize_xml(value: object) -> str:
    if isinstance(value, dict):
        return "".join(f"<{name}>{_serialize_xml(child)}</{name}>" for name, child in value.items())
    return escape(str(value))


class AwsError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message

    def to_response(self, protocol: str) -> HttpResponse:
        error = {"Error": {"Code": self.code, "Message": self.message}}
        match protocol:
            case "query":
                return build_xml_response({"ErrorResponse": error}, self.status)
            case "rest-xml":
                return build_xml_response(error, self.status)
            case _:
                body = {"__type": self.code, "message": self.message}
                return build_json_response(body, self.status, {"x-amzn-ErrorType": self.code})


class KeepAliveServer(ThreadingTCPServer):
    """Serves HTTP with persistent connections, which moto's own server does not support."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, request_handler: Callable[[Request], HttpResponse]) -> None:
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.request_handler = request_handler
        self.port = self.server_address[1]
        # moto's S3 parses a numeric host as a bucket name.
        self.url = f"http://localhost:{self.port}"
        self.connections: set[socket.socket] = set()

    @override
    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    @override
    def server_close(self) -> None:
        super().server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: KeepAliveServer

    @override
    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def _handle_method(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionAbortedError
        url = self.server.url + self.path
        response = self.server.request_handler(
            Request.from_primitives(self.command, url, self.headers, body)
        )
        self.send_response_only(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        if "content-length" not in map(str.lower, response.headers):
            self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    # BaseHTTPRequestHandler dictates these names.
    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _handle_method
