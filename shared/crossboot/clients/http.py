"""Sends HTTP requests, and raises `TemporaryError` for failures that are worth retrying."""

import io
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from crossboot.clients.background import CallAbandonedError, call_with_timeout
from crossboot.errors import TemporaryError
from crossboot.names import is_loopback
from crossboot.reasons import Reason

CONNECT_TIMEOUT_SECONDS = 4
READ_TIMEOUT_SECONDS = 30
MAX_CONNECTIONS = 16
CHUNK_BYTES = 256 * 1024


@dataclass(frozen=True)
class RequestLimits:
    # Applies to the whole request. The read timeout restarts with every byte that arrives.
    timeout_seconds: float
    # Applies to the response body after decompression.
    max_bytes: int
    must_stop: Callable[[], bool] = lambda: False
    max_redirects: int = 0


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str] = field(repr=False)
    data: bytes = field(repr=False)


class ResponseTooLargeError(Exception):
    """The response body exceeds `RequestLimits.max_bytes`."""


def find_environment_proxy(url: str) -> str | None:
    """Return the proxy that the environment configures for `url`. Loopback is never proxied."""
    parts = urlsplit(url)
    if is_loopback(url) or proxy_bypass(parts.netloc):
        return None
    return getproxies().get(parts.scheme)


def build_proxy_headers(proxy_url: str) -> dict[str, str]:
    return urllib3.make_headers(proxy_basic_auth=urllib3.util.parse_url(proxy_url).auth)


def create_pool(url: str) -> urllib3.PoolManager:
    """Return a connection pool for `url` that uses the environment's proxy, if there is one."""
    timeout = urllib3.Timeout(connect=CONNECT_TIMEOUT_SECONDS, read=READ_TIMEOUT_SECONDS)
    if proxy := find_environment_proxy(url):
        return urllib3.ProxyManager(
            proxy,
            proxy_headers=build_proxy_headers(proxy),
            timeout=timeout,
            maxsize=MAX_CONNECTIONS,
        )
    return urllib3.PoolManager(timeout=timeout, maxsize=MAX_CONNECTIONS)


def send_request(
    pool: urllib3.PoolManager, method: str, url: str, limits: RequestLimits, **options: Any
) -> Response:
    """Send one request without retries, and read its response within `limits`."""
    retries = urllib3.Retry(
        connect=0, read=0, other=0, redirect=limits.max_redirects, respect_retry_after_header=False
    )

    def open_response() -> urllib3.BaseHTTPResponse:
        return pool.request(
            method,
            url,
            retries=retries,
            redirect=bool(limits.max_redirects),
            preload_content=False,
            **options,
        )

    return read_response(open_response, url, limits, partial(raise_for_transient_status, url))


def read_response(
    open_response: Callable[[], urllib3.BaseHTTPResponse],
    url: str,
    limits: RequestLimits,
    check_status: Callable[[int], None] = lambda status: None,
) -> Response:
    """Call `open_response`, which sends a request to `url`, and read the body within `limits`.

    `check_status` may raise an error to reject the response before its body is read.
    """
    abandoned = threading.Event()

    def fetch_response() -> Response:
        response = open_response()
        try:
            check_status(response.status)
            body = _read_body(response, limits.max_bytes, abandoned)
            return Response(response.status, response.headers, body)
        finally:
            # A connection whose response was read completely is already back in the pool.
            response.close()
            response.release_conn()

    try:
        return call_with_timeout(fetch_response, limits.timeout_seconds, limits.must_stop)
    except urllib3.exceptions.HTTPError as error:
        raise build_unreachable_error(url, error) from None
    except CallAbandonedError as error:
        message = f"the request to {_get_host(url)} {error}"
        raise TemporaryError(Reason.UNREACHABLE, message) from None
    finally:
        abandoned.set()


def _read_body(
    response: urllib3.BaseHTTPResponse, max_bytes: int, abandoned: threading.Event
) -> bytes:
    if (response.length_remaining or 0) > max_bytes:
        raise ResponseTooLargeError
    body = io.BytesIO()
    while not abandoned.is_set() and (chunk := response.read1(CHUNK_BYTES, decode_content=True)):
        body.write(chunk)
        if body.tell() > max_bytes:
            raise ResponseTooLargeError
    return body.getvalue()


def raise_for_transient_status(url: str, status: int) -> None:
    """Raise `TemporaryError` for a timeout, throttling or an outage. Callers interpret 500."""
    if status in (408, 429) or status > 500:
        raise TemporaryError(Reason.UNAVAILABLE, f"{_get_host(url)} returned HTTP {status}")


def build_unreachable_error(url: str, error: BaseException) -> TemporaryError:
    reason = getattr(error, "reason", None)
    cause = _describe_root_cause(reason if isinstance(reason, BaseException) else error)
    return TemporaryError(Reason.UNREACHABLE, f"{_get_host(url)} did not respond: {cause}")


def _get_host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def _describe_root_cause(error: BaseException) -> str:
    # urllib3's messages contain object addresses, so equal failures would look different.
    wrapped_errors = (argument for argument in error.args if isinstance(argument, Exception))
    cause = error.__cause__ or next(wrapped_errors, None)
    return _describe_root_cause(cause) if cause else str(error) or type(error).__name__
