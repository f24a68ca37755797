"""Convert the module's inputs to a CrossplaneStack, SecretStacks and provider manifests."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crossboot.errors import Diagnostic, InvalidInputError, SourceLocation
from crossboot.values import Json, deep_merge, get_nested, iter_leaves, omit_empty
from crossboot.yaml_reader import read_yaml
from crossboot_cli.kerberus.expressions import (
    FileContent,
    MapValue,
    Text,
    Unknown,
    Value,
    convert_to_text,
)
from crossboot_cli.kerberus.inputs import Inputs, read_inputs
from crossboot_cli.kerberus.writer import format_comment, format_document

_DEFAULT_REPOSITORY = "https://charts.crossplane.io/stable"
_VERSION_PATTERN = re.compile(r"v?[0-9]+(\.[0-9]+){0,2}([-+][\w.+-]+)?")
# Shorter secrets would match unrelated text.
_MIN_SECRET_LENGTH = 12
_YAML_REMEDIATION = (
    "Write its YAML here, in a heredoc or with file(), or remove it and save the YAML next to"
    " the imported documents"
)
_SECRET_REMEDIATION = (
    "which is never copied. Remove it, and write a SecretStack next to the documents"
)


def import_module_inputs(path: Path) -> str:
    """Return commented YAML documents equivalent to the Kerberus module's inputs in `path`."""
    try:
        return _DocumentConverter(read_inputs(path)).render_documents(path)
    except RecursionError:
        raise InvalidInputError(
            [Diagnostic(SourceLocation(str(path)), "", "nested too deeply")]
        ) from None


class _DocumentConverter:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.diagnostics = list(inputs.diagnostics)
        self.secret_names: set[str] = set()
        self.secret_values: set[str] = set()
        self.env_names: set[str] = set()

    def render_documents(self, path: Path) -> str:
        namespace = self.get_string_input("crossplane_namespace") or "crossplane-system"
        # Convert secrets first, so that the other documents can be checked for their values.
        secrets = list(self.convert_secrets(namespace))
        documents = [self.render_crossplane_stack(namespace), *secrets, *self.convert_providers()]
        if self.diagnostics:
            raise InvalidInputError(self.diagnostics)
        kubeconfig = self.inputs.values.get("path_kubeconfig")
        kubeconfig_path = kubeconfig.text if isinstance(kubeconfig, Text) else ""
        kubeconfig_path = (
            str(self.inputs.evaluator.resolve_path(kubeconfig_path))
            if re.fullmatch(r"\S+", kubeconfig_path)
            else "FILE"
        )
        comments = (
            f"Imported from {path.name}. Save this output, then preview the changes:",
            f"  crossboot plan THIS_FILE --kubeconfig {kubeconfig_path}",
            "Resources that Terraform already installed are reported as Blocked until adopted.",
            *self.inputs.warnings,
        )
        return format_comment(comments) + "".join(documents)

    def add_diagnostic(self, location: SourceLocation, name: str, message: str) -> None:
        self.diagnostics.append(Diagnostic(location, name, message))

    def get_string_input(self, name: str) -> str:
        if name not in self.inputs.values:
            return ""
        if isinstance(value := convert_to_text(self.inputs.values[name]), Unknown):
            self.add_diagnostic(
                value.location, name, f"{value.reason}. Write its value here, in quotes"
            )
            return ""
        return value.text

    def get_map_input(self, name: str, example: str) -> dict[str, Value]:
        value = self.inputs.values.get(name)
        if value is None or isinstance(value, MapValue):
            return value.entries if value else {}
        reason = value.reason if isinstance(value, Unknown) else "must be a map"
        self.add_diagnostic(
            value.location, name, f"{reason}. Use a map literal, such as {{ {example} }}"
        )
        return {}

    def render_crossplane_stack(self, namespace: str) -> str:
        comments = ["The Crossplane Helm release."]
        install: Json = {
            "namespace": namespace,
            **self.convert_chart(),
            "version": self.convert_version(),
        }
        if install["version"] == "latest":
            comments.append(
                "The module did not pin a version. Set the installed version, if there is one."
            )
        values = self.read_helm_values()
        if values.keys() & {"resourcesCrossplane", "resourcesRBACManager"}:
            install["overrideAllValues"] = values
            comments.append(
                "overrideAllValues passes only your values to the chart, as the module did. Under"
                " `values` they would be merged with the stack's requests, which may exceed your"
                " limits."
            )
        else:
            install |= omit_empty(values=values)
            comments.append(
                "Unlike the module, the stack enables metrics and sets requests and limits."
                " install.values is merged over those; install.overrideAllValues replaces them."
            )
        body = _build_stack(
            "aws.hops.ops.com.ai", "CrossplaneStack", "crossplane", {"install": install}
        )
        return format_document(body, *comments)

    def convert_chart(self) -> Json:
        repository = self.get_string_input("crossplane_repository")
        chart = self.get_string_input("crossplane_chart") or "crossplane"
        for name, address in (("crossplane_repository", repository), ("crossplane_chart", chart)):
            if re.match(r"\w+://[^/]*@", address):
                message = "contains credentials, which are never copied. Remove them from the URL"
                self.add_diagnostic(self.inputs.values[name].location, name, message)
        if chart.startswith((".", "/")):
            return {"chart": _format_portable_path(self.inputs.evaluator.resolve_path(chart))}
        if "://" in chart:
            return {"chart": chart}
        return {"repository": repository or _DEFAULT_REPOSITORY, "chart": chart}

    def convert_version(self) -> str:
        version = self.get_string_input(name := "crossplane_chart_version").strip()
        if version and not _VERSION_PATTERN.fullmatch(version):
            message = 'must be a version, not a range. Use "2.3.4", or "2.3" for its newest patch'
            self.add_diagnostic(self.inputs.values[name].location, name, message)
        return version or "latest"

    def read_helm_values(self) -> Json:
        if not (values_path := self.get_string_input(name := "crossplane_values_path")):
            return {}
        location = self.inputs.values[name].location
        if "\n" in values_path or isinstance(self.inputs.values[name], FileContent):
            self.add_diagnostic(
                location, name, "must be the path of a values file, not its content"
            )
            return {}
        file = FileContent(location, self.inputs.evaluator.resolve_path(values_path))
        layers = []
        for layer, layer_location in self.parse_yaml(
            name, file, "Use a path relative to this file"
        ):
            if isinstance(layer, dict):
                layers.append(self.reject_embedded_secrets(layer, layer_location, name))
            else:
                self.add_diagnostic(layer_location, name, "values must be a map")
        return deep_merge(*layers)

    def parse_yaml(
        self, name: str, value: Value, remediation: str
    ) -> list[tuple[Any, SourceLocation]]:
        """Parse `value` as YAML, and locate each document in the file that contains it."""
        if isinstance(source := convert_to_text(value), Unknown):
            self.add_diagnostic(source.location, name, f"{source.reason}. {remediation}")
            return []

        def translate_location(relative_location: SourceLocation) -> SourceLocation:
            return SourceLocation(
                relative_location.file, source.location.line + max(relative_location.line - 1, 0)
            )

        documents, diagnostics = read_yaml(
            source.text.encode(errors="surrogatepass"), source.location.file
        )
        for diagnostic in diagnostics:
            self.add_diagnostic(translate_location(diagnostic.location), name, diagnostic.message)
        return [(body, translate_location(location)) for body, location in documents]

    def convert_secrets(self, namespace: str) -> Iterator[str]:
        for name, value in self.get_map_input("crossplane_secrets", '"aws-creds" = ""').items():
            field = f"crossplane_secrets.{name}"
            if isinstance(value, MapValue):
                self.add_diagnostic(
                    value.location, field, "must be text. Write file(PATH) or any string"
                )
            elif isinstance(value, Text) and len(value.text.strip()) >= _MIN_SECRET_LENGTH:
                self.secret_values.add(value.text.strip())
            if isinstance(value, FileContent):
                reference = {"file": _format_portable_path(value.path)}
            else:
                reference = self.allocate_env_reference(name, "credentials")
            spec = {"namespace": namespace, "data": {"credentials": reference}}
            yield self.render_secret_stack(name, spec, value.location, field)

    def allocate_env_reference(self, secret: str, key: str) -> Json:
        name = re.sub(r"[^A-Z0-9]+", "_", f"{secret}_{key}".upper())
        name = f"SECRET_{name}" if name[0].isdigit() else name
        while name in self.env_names:
            name += "_2"
        self.env_names.add(name)
        return {"env": name}

    def render_secret_stack(
        self, name: str, spec: Json, location: SourceLocation, field: str
    ) -> str:
        if name in self.secret_names:
            self.add_diagnostic(
                location, field, f"a second Secret named {name}. Keep one, or rename it"
            )
        self.secret_names.add(name)
        variable_names = [
            reference["env"] for reference in spec["data"].values() if "env" in reference
        ]
        return format_document(
            _build_stack("crossboot", "SecretStack", name, spec),
            f"The value was not copied: set {' and '.join(variable_names)} before you apply."
            if variable_names
            else "The file is read when you apply. A relative path is resolved from this file.",
            "For a fleet, write {secretsManager: ID} or {ssm: NAME} instead.",
        )

    def convert_providers(self) -> Iterator[str]:
        for label, value in self.get_map_input(
            "crossplane_providers", 'aws = file("aws.yaml")'
        ).items():
            field = f"crossplane_providers.{label}"
            for body, location in self.parse_yaml(field, value, _YAML_REMEDIATION):
                yield from self.convert_manifest(body, location, field)

    def convert_manifest(self, body: Any, location: SourceLocation, field: str) -> Iterator[str]:
        name = get_nested(body, "metadata", "name")
        if get_nested(body, "kind") == "List" and isinstance(body.get("items"), list):
            for item in body["items"]:
                yield from self.convert_manifest(item, location, field)
        elif not all(
            isinstance(value, str)
            for value in (get_nested(body, "apiVersion"), get_nested(body, "kind"), name)
        ):
            message = f"needs apiVersion, kind and metadata.name. {_YAML_REMEDIATION}"
            self.add_diagnostic(location, field, message)
        elif keys := _list_secret_keys(body):
            if get_nested(body, "metadata", "labels") or get_nested(
                body, "metadata", "annotations"
            ):
                self.inputs.warnings.append(f"Omitted the labels and annotations of Secret {name}.")
            spec = {
                "namespace": get_nested(body, "metadata", "namespace") or "default",
                **omit_empty(type=None if body.get("type") == "Opaque" else body.get("type")),
                "data": {key: self.allocate_env_reference(name, key) for key in keys},
            }
            yield self.render_secret_stack(name, spec, location, field)
        else:
            yield format_document(
                self.reject_embedded_secrets(body, location, field), f"From {field}."
            )

    def reject_embedded_secrets(self, body: Json, location: SourceLocation, field: str) -> Json:
        if _contains_secret(body):
            self.add_diagnostic(location, field, f"contains a Secret, {_SECRET_REMEDIATION}")
        texts = [text for _, text in iter_leaves(body) if isinstance(text, str)]
        if any(secret in text for secret in self.secret_values for text in texts):
            self.add_diagnostic(
                location, field, f"contains a value of crossplane_secrets, {_SECRET_REMEDIATION}"
            )
        return body


def _build_stack(group: str, kind: str, name: str, spec: Json) -> Json:
    return {
        "apiVersion": f"{group}/v1alpha1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    }


def _format_portable_path(path: Path) -> str:
    """Return `path` in a form that does not depend on where the output is saved."""
    return str(path) if path.parts[:1] == ("~",) else os.path.normpath(path.absolute())


def _list_secret_keys(body: Json) -> list[str]:
    if body.get("kind") != "Secret" or body.get("apiVersion") != "v1":
        return []
    sections = [body.get("data"), body.get("stringData")]
    return list({key: None for section in sections if isinstance(section, dict) for key in section})


def _contains_secret(value: Any) -> bool:
    """Search at any depth, to cover a chart's `extraObjects` and provider-kubernetes Objects."""
    if isinstance(value, dict):
        is_secret = value.get("kind") == "Secret" and (value.get("data") or value.get("stringData"))
        return bool(is_secret) or any(map(_contains_secret, value.values()))
    return isinstance(value, list) and any(map(_contains_secret, value))
