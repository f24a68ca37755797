"""Configures the simulated latency of the fakes."""

from dataclasses import dataclass


@dataclass
class Delays:
    """Holds delays in seconds. Each is read on use, so a test can change it at any time."""

    pod: float = 0.0
    package: float = 0.0
    managed: float = 0.0
    addon: float = 0.0
    ping: float = 0.0
    node: float = 0.0
    association: float = 0.0
    access_entry: float = 0.0
    iam: float = 0.0
