"""Read values from Secrets, and build Secret manifests."""

import base64
from collections.abc import Mapping

from crossboot_sandbox.cluster.api import KubernetesObject
from crossboot_sandbox.cluster.cache import SECRET, ObjectCache


def read_secret_value(cache: ObjectCache, namespace: str, name: str, key: str) -> str | None:
    encoded = (cache.get_object(SECRET, name, namespace) or {}).get("data", {}).get(key)
    return None if encoded is None else base64.b64decode(encoded).decode(errors="replace")


def build_secret(
    namespace: str, name: str, values: Mapping[str, str], **metadata: object
) -> KubernetesObject:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace, **metadata},
        "data": {key: base64.b64encode(value.encode()).decode() for key, value in values.items()},
    }
