"""Creates a loopback HTTP server with request logging disabled."""

from collections.abc import Callable
from typing import override

from werkzeug import Request, Response
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server


class _SilentRequestHandler(WSGIRequestHandler):
    @override
    def log(self, *_: object) -> None:
        pass


def create_local_server(request_handler: Callable[[Request], Response]) -> BaseWSGIServer:
    application = Request.application(request_handler)
    return make_server(
        "127.0.0.1", 0, application, threaded=True, request_handler=_SilentRequestHandler
    )
