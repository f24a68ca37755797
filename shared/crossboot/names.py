"""Convert arbitrary names to valid Kubernetes and IAM names, and recognize loopback URLs."""

import ipaddress
import re
from urllib.parse import urlsplit

from crossboot.values import compute_digest

DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def to_kubernetes_name(name: str, limit: int = 63) -> str:
    """Return `name` if it is a valid DNS label, else a normalized form with a hash suffix."""
    if len(name) <= limit and re.fullmatch(DNS_LABEL, name):
        return name
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower())[: limit - 9]
    return f"{stem}-{compute_digest(name, 8)}".lstrip("-").replace("--", "-")


def to_role_name(name: str, region: str) -> str:
    """Return an IAM role name that is unique for `name` and `region`.

    Role names are global and case-insensitive; cluster names are regional and case-sensitive.
    """
    return f"{name[:55]}-{compute_digest([name, region], 8)}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
