"""Adapt manifests that `kubectl apply` and Helm 3 accept, but server-side apply rejects."""

import base64
import copy
from collections.abc import Iterator
from typing import Any

from crossboot.objects import ObjectRef
from crossboot.steps.kubernetes.managed_fields import list_entries
from crossboot.values import Json, get_nested

POD_TEMPLATE_PATH = ("spec", "template", "spec")
POD_SPEC_PATHS = {
    "Pod": ("spec",),
    "CronJob.batch": ("spec", "jobTemplate", *POD_TEMPLATE_PATH),
    "Job.batch": POD_TEMPLATE_PATH,
    "ReplicationController": POD_TEMPLATE_PATH,
    **{
        f"{kind}.apps": POD_TEMPLATE_PATH
        for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
    },
}
# The ports of these kinds cannot be patched after creation.
IMMUTABLE_POD_KINDS = {"Pod", "Job.batch"}
PATCH_FIELD_MANAGER = "crossboot"
STRATEGY_FIELDS = {"Deployment.apps": "strategy", "StatefulSet.apps": "updateStrategy"}


def normalize_manifest(manifest: Json) -> Json:
    """Return an equivalent manifest without repeated list keys and server-populated fields."""
    group_kind = ObjectRef.from_manifest(manifest).group_kind
    server_fields = {"status", "rules"} if manifest.get("aggregationRule") else {"status"}
    manifest = {key: value for key, value in manifest.items() if key not in server_fields}
    if group_kind == "Secret":
        return _encode_string_data(manifest)
    if group_kind not in POD_SPEC_PATHS:
        return manifest
    manifest = copy.deepcopy(manifest)
    pod_spec = get_nested(manifest, *POD_SPEC_PATHS[group_kind])
    if pull_secrets := _get_items(pod_spec, "imagePullSecrets"):
        pod_spec["imagePullSecrets"] = list({str(item): item for item in pull_secrets}.values())
    if aliases := _get_items(pod_spec, "hostAliases"):
        pod_spec["hostAliases"] = _merge_host_aliases(aliases)
    for _, container in _iter_containers(manifest):
        if variables := _get_items(container, "env"):
            container["env"] = _remove_shadowed_variables(variables)
        if ports := _get_items(container, "ports"):
            container["ports"] = _merge_ports(ports)
            if group_kind in IMMUTABLE_POD_KINDS:
                _remove_port_aliases(container)
    return manifest


def has_aliased_ports(manifest: Json) -> bool:
    return any(_has_repeated_port(container) for _, container in _iter_containers(manifest))


def list_replaceable_patch_entries(live: Json, manifest: Json) -> list[Json]:
    """Return the managed fields of this module's patches, unless `manifest` still needs them."""
    if ObjectRef.from_manifest(live).group_kind not in POD_SPEC_PATHS or has_aliased_ports(
        manifest
    ):
        return []
    return [
        entry
        for entry in list_entries(live)
        if (entry["manager"], entry["operation"]) == (PATCH_FIELD_MANAGER, "Update")
    ]


def split_aliased_ports(manifest: Json) -> tuple[Json, Json | None]:
    """Return `manifest` without the port lists that give one port two names, and their patch.

    Server-side apply cannot set such a list, and a Service may refer to either name. The patch
    is a strategic merge patch, or None if there is no such list.
    """
    if not has_aliased_ports(manifest):
        return manifest, None
    manifest = copy.deepcopy(manifest)
    patch: Json = {}
    for list_name, container in _iter_containers(manifest):
        if _has_repeated_port(container):
            ports = [*container.pop("ports"), {"$patch": "replace"}]
            patch.setdefault(list_name, []).append({"name": container["name"], "ports": ports})
    for key in reversed(POD_SPEC_PATHS[ObjectRef.from_manifest(manifest).group_kind]):
        patch = {key: patch}
    return manifest, patch


def build_strategy_patch(live: Json, manifest: Json) -> Json | None:
    """Return a merge patch if the defaulted `rollingUpdate` of `live` conflicts with `manifest`."""
    field = STRATEGY_FIELDS.get(ObjectRef.from_manifest(manifest).group_kind, "")
    strategy_type = get_nested(manifest, "spec", field, "type")
    has_rolling_update = get_nested(live, "spec", field, "rollingUpdate") is not None
    if not field or strategy_type in (None, "", "RollingUpdate") or not has_rolling_update:
        return None
    return {"spec": {field: {"type": strategy_type, "rollingUpdate": None}}}


def _get_items(parent: Any, key: str) -> list[Json]:
    """Return the list of maps under `key`. Anything else is left for the API server to reject."""
    items = get_nested(parent, key)
    is_valid = isinstance(items, list) and all(isinstance(item, dict) for item in items)
    return items if is_valid else []


def _iter_containers(manifest: Json) -> Iterator[tuple[str, Json]]:
    if path := POD_SPEC_PATHS.get(ObjectRef.from_manifest(manifest).group_kind):
        for list_name in ("containers", "initContainers"):
            for container in _get_items(get_nested(manifest, *path), list_name):
                yield list_name, container


def _encode_string_data(secret: Json) -> Json:
    """Move `stringData` to `data`, the only form in which a removed key is deleted."""
    texts, data = secret.get("stringData"), secret.get("data") or {}
    if not isinstance(texts, dict) or not isinstance(data, dict):
        return secret
    if not all(isinstance(text, str | None) for text in texts.values()):
        return secret
    encoded = {key: base64.b64encode((text or "").encode()).decode() for key, text in texts.items()}
    fields = {key: value for key, value in secret.items() if key != "stringData"}
    return fields | {"data": data | encoded}


def _remove_shadowed_variables(variables: list[Json]) -> list[Json]:
    """Keep the last definition of each name, and expand the references to an earlier one."""
    last_indexes = {str(variable.get("name")): index for index, variable in enumerate(variables)}
    shadowed_values: dict[str, str] = {}
    result = []
    for index, variable in enumerate(variables):
        name, value = str(variable.get("name")), variable.get("value")
        if isinstance(value, str):
            for shadowed_name, shadowed_value in shadowed_values.items():
                value = value.replace(f"$({shadowed_name})", shadowed_value)
            variable = variable | {"value": value}
        shadowed_values.pop(name, None)
        if index == last_indexes[name]:
            result.append(variable)
        elif isinstance(value, str):
            shadowed_values[name] = value
    return result


def _merge_host_aliases(aliases: list[Json]) -> list[Json]:
    aliases_by_ip: dict[str, Json] = {}
    for alias in aliases:
        if first := aliases_by_ip.get(str(alias.get("ip"))):
            first["hostnames"] = [*(first.get("hostnames") or ()), *(alias.get("hostnames") or ())]
        else:
            aliases_by_ip[str(alias.get("ip"))] = alias
    return list(aliases_by_ip.values())


def _get_port_key(port: Json) -> str:
    return f"{port.get('containerPort')}/{port.get('protocol') or 'TCP'}"


def _merge_ports(ports: list[Json]) -> list[Json]:
    """Merge the entries of one port, unless their names differ."""
    result: list[Json] = []
    for port in ports:
        for other in result:
            names = {str(item["name"]) for item in (port, other) if item.get("name")}
            if _get_port_key(other) == _get_port_key(port) and len(names) <= 1:
                other.update({key: value for key, value in port.items() if value})
                break
        else:
            result.append(port)
    return result


def _remove_port_aliases(container: Json) -> None:
    """Keep the first name of each port, and make probes refer to the others by number."""
    ports_by_key: dict[str, Json] = {}
    alias_numbers = {}
    for port in container["ports"]:
        if ports_by_key.setdefault(_get_port_key(port), port) is not port:
            alias_numbers[str(port.get("name"))] = port.get("containerPort")
    container["ports"] = list(ports_by_key.values())
    handlers = [container.get(f"{name}Probe") for name in ("liveness", "readiness", "startup")]
    handlers += [get_nested(container, "lifecycle", name) for name in ("postStart", "preStop")]
    for handler in handlers:
        for action in (get_nested(handler, "httpGet"), get_nested(handler, "tcpSocket")):
            if (port_name := str(get_nested(action, "port"))) in alias_numbers:
                action["port"] = alias_numbers[port_name]


def _has_repeated_port(container: Json) -> bool:
    ports = _get_items(container, "ports")
    return len(set(map(_get_port_key, ports))) < len(ports)
