"""Resolves secret references, and caches their values for one reconciliation."""

import base64
import json
import os
from collections.abc import Callable
from pathlib import Path

from crossboot.cache import Cache
from crossboot.clients.aws import secret_stores
from crossboot.clients.aws.session import AwsSession
from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.errors import PermanentError, TemporaryError
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.secrets import Redactor, SecretRef
from crossboot.values import get_nested

MAX_BYTES = 1024 * 1024


class SecretReader:
    def __init__(
        self, aws: AwsSession, *, local: bool, hub: Callable[[], KubernetesClient] | None = None
    ) -> None:
        self.redactor = Redactor()
        self._aws, self._is_local, self._connect_to_hub = aws, local, hub
        self._cache = Cache()

    def read_bytes(self, reference: SecretRef) -> bytes:
        value = self._cache.get_or_create(reference, lambda: self._resolve_reference(reference))
        self.redactor.register_secret(value)
        return value

    def read_text(self, reference: SecretRef) -> str:
        """Return the value of `reference` without a byte order mark or surrounding whitespace."""
        return self.read_bytes(reference).decode("utf-8-sig", errors="replace").strip()

    def invalidate_secret(self, reference: SecretRef) -> None:
        self._cache.invalidate_key(reference)

    def _resolve_reference(self, reference: SecretRef) -> bytes:
        if reference.source in ("hubSecret", "hubConfigMap"):
            return self._read_from_hub(reference)
        value = self._read_source(reference)
        if reference.source != "inline" and not value:
            raise _build_unreadable_error(reference, "is missing or empty")
        if len(value) > MAX_BYTES:
            raise _build_unreadable_error(reference, "is larger than a Secret's limit of 1 MB")
        if reference.key is None:
            return value
        try:
            field = json.loads(value)[reference.key]
        except ValueError, TypeError, KeyError:
            raise _build_unreadable_error(reference, "is not a JSON object with that key") from None
        return (field if isinstance(field, str) else json.dumps(field)).encode()

    def _read_source(self, reference: SecretRef) -> bytes:
        name = reference.name
        match reference.source:
            case "secretsManager":
                return secret_stores.read_secret(self._aws, name)
            case "ssm":
                return secret_stores.read_parameter(self._aws, name)
            case "env" if self._is_local:
                return os.environb.get(name.encode(), b"")
            case "file" if self._is_local:
                try:
                    with Path(name).open("rb") as file:
                        return file.read(MAX_BYTES + 1)
                except OSError as error:
                    raise _build_unreadable_error(
                        reference, f"cannot be read: {error.strerror}"
                    ) from None
            case "inline":
                return reference.inline
        raise _build_unreadable_error(reference, "can be read only by a local command")

    def _read_from_hub(self, reference: SecretRef) -> bytes:
        if self._connect_to_hub is None:
            raise _build_unreadable_error(
                reference, "can be read only for a child cluster of a hub"
            )
        namespace, _, name = reference.name.partition("/")
        is_secret = reference.source == "hubSecret"
        ref = ObjectRef("v1", "Secret" if is_secret else "ConfigMap", name, namespace)
        value = get_nested(self._connect_to_hub().get_object(ref), "data", reference.key or "")
        if value is None and reference.optional:
            return b""
        if value is None:
            raise TemporaryError(
                Reason.AWAITED, f"the hub has no {ref} with the key {reference.key}"
            )
        return base64.b64decode(value) if is_secret else str(value).encode()


def _build_unreadable_error(reference: SecretRef, cause: str) -> PermanentError:
    return PermanentError(Reason.SECRET_UNREADABLE, f"{reference} {cause}")
