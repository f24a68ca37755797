"""The interface between `KubernetesClient` and the network."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from crossboot.values import Json


@dataclass(frozen=True)
class TransportResponse:
    status: int
    headers: Mapping[str, str]
    body: bytes = field(repr=False)


class Transport(Protocol):
    def send_request(
        self, method: str, path: str, query: Json, headers: Mapping[str, str], body: Json | None
    ) -> TransportResponse:
        """Send one authenticated request, and return the response whatever its status.

        Raise `TemporaryError` with the reason `Unreachable` if there is no response.
        """
