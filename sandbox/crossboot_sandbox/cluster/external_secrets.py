"""Simulate the External Secrets Operator."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from botocore.exceptions import ClientError

from crossboot_sandbox.aws.identities import HOME_REGION
from crossboot_sandbox.aws.server import FakeAws
from crossboot_sandbox.cluster import secret_values
from crossboot_sandbox.cluster.api import KubernetesObject
from crossboot_sandbox.cluster.cache import (
    GroupKind,
    build_condition,
    build_owner_references,
    get_name,
    get_uid_and_generation,
    is_condition_true,
    is_deleting,
)
from crossboot_sandbox.cluster.cluster import Cluster
from crossboot_sandbox.cluster.kubelet import list_running_pods

_GROUP = "external-secrets.io"


class FakeExternalSecrets:
    """Sync ExternalSecrets from `remote_secrets`, falling back to Secrets Manager."""

    def __init__(self, cluster: Cluster, aws: FakeAws, remote_secrets: Mapping[str, str]) -> None:
        self._cluster, self._cache = cluster, cluster.cache
        self._aws, self._remote_secrets = aws, remote_secrets
        self._fetched_values: dict[tuple[str, int | None], dict[str, str]] = {}

    def reconcile_secrets(self) -> None:
        """Reconcile all stores and ExternalSecrets if the operator's pod is running."""
        if list_running_pods(self._cache, "/external-secrets"):
            for kind in ("ClusterSecretStore", "SecretStore"):
                self._cache.reconcile_objects(GroupKind(_GROUP, kind), self._validate_store)
            self._cache.reconcile_objects(GroupKind(_GROUP, "ExternalSecret"), self._sync_secret)

    def _validate_store(self, store: KubernetesObject) -> None:
        ready_condition = build_condition("Ready", True, "Valid", "store validated")
        for reference in _iter_secret_references(store["spec"]["provider"]):
            namespace = store["metadata"].get("namespace") or reference.get("namespace", "")
            name, key = reference["name"], reference["key"]
            if secret_values.read_secret_value(self._cache, namespace, name, key) is None:
                ready_condition = build_condition(
                    "Ready", False, "InvalidProviderConfig", "unable to create client"
                )
        self._cache.set_status(store, ready_condition)

    def _sync_secret(self, external_secret: KubernetesObject) -> None:
        if is_deleting(external_secret):
            return
        cache_key = get_uid_and_generation(external_secret)
        try:
            if cache_key not in self._fetched_values:
                self._fetched_values[cache_key] = self._fetch_values(external_secret)
        except ClientError, LookupError, ValueError, TypeError:
            message = "could not get secret data from provider"
            self._cache.set_status(
                external_secret, build_condition("Ready", False, "SecretSyncedError", message)
            )
            self._cache.schedule_reconciliation(0.5)
            return
        target = external_secret["spec"].get("target", {})
        secret = secret_values.build_secret(
            external_secret["metadata"]["namespace"],
            target.get("name", get_name(external_secret)),
            self._fetched_values[cache_key],
            ownerReferences=build_owner_references(external_secret),
        )
        self._cache.apply_object(
            secret | {"type": target.get("template", {}).get("type", "Opaque")}
        )
        self._cache.set_status(
            external_secret, build_condition("Ready", True, "SecretSynced", "secret synced")
        )

    def _fetch_values(self, external_secret: KubernetesObject) -> dict[str, str]:
        spec, values = external_secret["spec"], {}
        kind = spec["secretStoreRef"].get("kind", "SecretStore")
        namespace = external_secret["metadata"]["namespace"] if kind == "SecretStore" else None
        store = self._cache.get_object(
            GroupKind(_GROUP, kind), spec["secretStoreRef"]["name"], namespace
        )
        if not store or not is_condition_true(store, "Ready"):
            raise LookupError(f"{kind} {spec['secretStoreRef']['name']} is not ready")
        for source in spec.get("dataFrom", []):
            values.update(json.loads(self._read_remote_value(store, source["extract"]["key"])))
        for entry in spec.get("data", []):
            value = self._read_remote_value(store, entry["remoteRef"]["key"])
            field = entry["remoteRef"].get("property")
            values[entry["secretKey"]] = json.loads(value)[field] if field else value
        return {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in values.items()
        }

    def _read_remote_value(self, store: KubernetesObject, key: str) -> str:
        if key in self._remote_secrets:
            return self._remote_secrets[key]
        region = store["spec"]["provider"]["aws"].get("region", HOME_REGION)
        client = self._aws.get_client("secretsmanager", self._cluster.account, region)
        return str(client.get_secret_value(SecretId=key)["SecretString"])


def _iter_secret_references(value: Any) -> Iterator[KubernetesObject]:
    if isinstance(value, dict):
        if {"name", "key"} <= value.keys():
            yield value
        for child in value.values():
            yield from _iter_secret_references(child)
