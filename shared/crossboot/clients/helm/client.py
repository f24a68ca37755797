"""Reads Helm releases from their Secrets, and changes them by running Helm."""

import base64
import gzip
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from crossboot.cache import Cache
from crossboot.clients.helm.archive import ChartArchive
from crossboot.clients.helm.post_renderer import (
    PLUGIN_NAME,
    REPLACEMENT_COMMENT,
    PostRender,
    PostRenderer,
    parse_manifests,
)
from crossboot.clients.helm.process import create_temporary_helm_home, run_helm
from crossboot.clients.helm.reformatting import has_annotated_list
from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.clients.secret_file import create_secret_file
from crossboot.errors import CrossbootError, PermanentError, PrerequisiteError, TemporaryError
from crossboot.objects import ObjectRef, format_label_selector
from crossboot.reasons import Reason
from crossboot.values import Json, deep_merge, encode_yaml_safe_json, get_nested

HOOK_TIMEOUT_SECONDS = 300
MAX_HISTORY = 5
APPLY_FLAGS = (
    # Helm would overwrite CRDs regardless of their owner.
    "--skip-crds",
    "--server-side=true",
    # The API server validates strictly. Helm would fetch its schemas only to detect that.
    "--disable-openapi-validation",
    "--force-conflicts",
    # The post-renderer has checked the owner of every object.
    "--take-ownership",
    f"--timeout={HOOK_TIMEOUT_SECONDS}s",
)
# Prints a chart's manifests as they are without a post-renderer.
REFERENCE_COMMAND = (
    "template",
    "--dry-run=server",
    "--disable-openapi-validation",
    "--take-ownership",
)


class _RenderedError(Exception):
    """Ends a dry run once the manifests are known, before Helm requires their kinds."""


@dataclass(frozen=True)
class ReleaseRevision:
    """One revision of a release. Its payload contains the values, including secrets."""

    secret: Json

    @cached_property
    def payload(self) -> Json:
        encoded_payload = base64.b64decode(base64.b64decode(self.secret["data"]["release"]))
        payload: Json = json.loads(gzip.decompress(encoded_payload))
        return payload

    @property
    def labels(self) -> dict[str, str]:
        return dict(self.secret["metadata"]["labels"])

    @property
    def number(self) -> int:
        return int(self.labels["version"])

    @property
    def status(self) -> str:
        return self.labels["status"]

    @property
    def started_at(self) -> float:
        return datetime.fromisoformat(self.secret["metadata"]["creationTimestamp"]).timestamp()

    @property
    def chart_version(self) -> str:
        return str(self.payload["chart"]["metadata"]["version"])

    @property
    def chart_templates(self) -> dict[str, bytes]:
        files = self.payload["chart"].get("templates") or ()
        return {file["name"]: base64.b64decode(file.get("data") or "") for file in files}

    @property
    def values(self) -> Json:
        return self.payload.get("config") or {}

    @property
    def description(self) -> str:
        return str(get_nested(self.payload, "info", "description") or "")

    @property
    def has_replaced_manifests(self) -> bool:
        """Return whether `objects` differs from the chart's output, after an interruption."""
        return REPLACEMENT_COMMENT in (self.payload.get("manifest") or "")

    @cached_property
    def objects(self) -> list[Json]:
        """Return the manifests of the release's templates, without hooks."""
        return parse_manifests(self.payload.get("manifest") or "")

    @cached_property
    def hooks(self) -> list[Json]:
        hooks = self.payload.get("hooks") or ()
        return [manifest for hook in hooks for manifest in parse_manifests(hook["manifest"])]


class HelmClient:
    def __init__(self, kubernetes: KubernetesClient, must_stop: Callable[[], bool]) -> None:
        self._kubernetes, self._must_stop = kubernetes, must_stop
        self._revision_cache = Cache()
        # Revisions whose Helm process this client started and saw exit. None is in progress.
        self.finished_revisions: set[tuple[str, str, int]] = set()

    def read_history(self, namespace: str, name: str) -> list[ReleaseRevision]:
        """Return the revisions from the newest back to the last deployed one."""
        labels = format_label_selector({"owner": "helm", "name": name})
        secrets = self._kubernetes.list_objects("v1", "Secret", namespace, labels, full=False)
        history = []
        for secret in sorted(secrets, key=lambda secret: -ReleaseRevision(secret).number):
            history.append(self._read_revision(secret))
            if history[-1].status == "deployed":
                break
        return history

    def _read_revision(self, partial_secret: Json) -> ReleaseRevision:
        def fetch_revision() -> ReleaseRevision:
            secret = self._kubernetes.get_object(ObjectRef.from_manifest(partial_secret))
            if secret is None:
                raise TemporaryError(
                    Reason.UNAVAILABLE, "the release changed while it was being read"
                )
            return ReleaseRevision(secret)

        metadata = partial_secret["metadata"]
        return self._revision_cache.get_or_create(
            (metadata["uid"], metadata["resourceVersion"]), fetch_revision
        )

    def install_release(
        self,
        namespace: str,
        name: str,
        archive: ChartArchive,
        values: Json,
        labels: Mapping[str, str],
        description: str,
        post_render: PostRender,
    ) -> None:
        """Install the release, also if an earlier install has failed."""
        # Unlike an upgrade, an install does not limit the history.
        for revision in self.read_history(namespace, name)[MAX_HISTORY - 1 :]:
            self._kubernetes.delete_object(revision.secret)
        arguments = ["install", "--replace", *_build_apply_flags(labels, description)]
        self._run_chart_command(arguments, namespace, name, archive, values, post_render)

    def upgrade_release(
        self,
        namespace: str,
        name: str,
        archive: ChartArchive,
        values: Json,
        labels: Mapping[str, str],
        description: str,
        post_render: PostRender,
    ) -> None:
        # Without `--reset-values`, Helm reuses the previous values if the new ones are empty.
        arguments = ["upgrade", "--reset-values", f"--history-max={MAX_HISTORY}"]
        arguments += _build_apply_flags(labels, description)
        self._run_chart_command(arguments, namespace, name, archive, values, post_render)

    def render_release(
        self, namespace: str, name: str, archive: ChartArchive, values: Json, *, is_install: bool
    ) -> list[Json]:
        """Return the templates and hooks that Helm would apply. `lookup` calls read the cluster."""
        rendered_manifests: list[Json] = []

        def capture_manifests(manifests: list[Json]) -> list[Json]:
            rendered_manifests.extend(manifests)
            raise _RenderedError

        arguments = ["template", "--dry-run=server", f"--is-upgrade={not is_install}"]
        with suppress(_RenderedError):
            self._run_chart_command(arguments, namespace, name, archive, values, capture_manifests)
        return rendered_manifests

    def uninstall_release(self, namespace: str, name: str) -> None:
        flags = ["--ignore-not-found", f"--timeout={HOOK_TIMEOUT_SECONDS}s"]
        with create_temporary_helm_home(is_read_only=False) as directory:
            self._run_command(
                directory, ["uninstall", f"--namespace={namespace}", *flags, "--", name]
            )

    def label_revision(self, revision: ReleaseRevision, labels: Mapping[str, str]) -> None:
        self._kubernetes.patch_object(
            ObjectRef.from_manifest(revision.secret), {"metadata": {"labels": labels}}
        )

    def set_status(self, revision: ReleaseRevision, status: str) -> None:
        """Set the status in the payload and in the label, because Helm reads both."""
        self._update_revision(revision, {"info": {"status": status}}, {"status": status})

    def replace_manifest(
        self, revision: ReleaseRevision, objects: Sequence[Json], *, is_chart_output: bool
    ) -> None:
        """Replace the manifest. Helm updates and deletes its objects regardless of their owner."""
        manifest = b"\n---\n".join(map(encode_yaml_safe_json, objects))
        header = "" if is_chart_output else f"{REPLACEMENT_COMMENT}\n"
        self._update_revision(revision, {"manifest": header + manifest.decode()}, {})

    def remove_hooks(self, revision: ReleaseRevision) -> None:
        self._update_revision(revision, {"hooks": []}, {})

    def _update_revision(
        self, revision: ReleaseRevision, fields: Json, labels: Mapping[str, str]
    ) -> None:
        payload = json.dumps(deep_merge(revision.payload, fields)).encode()
        encoded_payload = base64.b64encode(base64.b64encode(gzip.compress(payload)))
        changes = {"metadata": {"labels": labels}, "data": {"release": encoded_payload.decode()}}
        self._kubernetes.save_object(deep_merge(revision.secret, changes))

    def _run_chart_command(
        self,
        arguments: Sequence[str],
        namespace: str,
        name: str,
        archive: ChartArchive,
        values: Json,
        post_render: PostRender,
    ) -> None:
        """Run Helm with a chart. Raise `PrerequisiteError` if the chart cannot be rendered."""
        chart_arguments = [f"--namespace={namespace}", "--values=-", "--", name, "./chart.tgz"]
        stdin, is_dry_run = encode_yaml_safe_json(values), arguments[0] == "template"

        def render_reference() -> list[Json]:
            is_upgrade = arguments[0] == "upgrade" or "--is-upgrade=True" in arguments
            command = [*REFERENCE_COMMAND, f"--is-upgrade={is_upgrade}", *chart_arguments]
            try:
                return parse_manifests(self._run_command(directory, command, stdin))
            except CrossbootError as error:
                # Helm requires the kinds of all objects, which another step may have yet to add.
                if is_dry_run and error.reason in (Reason.KIND_NOT_SERVED, Reason.HELM_FAILED):
                    return []
                raise

        with (
            create_temporary_helm_home(is_read_only=is_dry_run) as directory,
            PostRenderer(
                directory,
                post_render,
                render_reference,
                has_annotated_list=has_annotated_list(archive.iter_files()),
            ) as post_renderer,
        ):
            (directory / "chart.tgz").write_bytes(archive.pack_without_crds())
            try:
                self._run_command(
                    directory,
                    [*arguments, f"--post-renderer={PLUGIN_NAME}", *chart_arguments],
                    stdin,
                    post_renderer.environment,
                )
            except PermanentError as error:
                if post_renderer.has_rendered:
                    raise
                raise PrerequisiteError(error.reason, error.message) from None

    def _run_command(
        self,
        directory: Path,
        arguments: Sequence[str],
        stdin: bytes = b"",
        environment: Mapping[str, str] | None = None,
    ) -> bytes:
        connection = self._kubernetes.connection
        with create_secret_file(json.dumps(connection.to_kubeconfig())) as kubeconfig:
            credentials = {"KUBECONFIG": kubeconfig.path, "HELM_KUBETOKEN": connection.get_token()}
            return run_helm(
                directory,
                arguments,
                stdin,
                {**credentials, **(environment or {})},
                self._must_stop,
                inherited_descriptors=[kubeconfig.descriptor],
            )


def _build_apply_flags(labels: Mapping[str, str], description: str) -> list[str]:
    label_flag = f"--labels={format_label_selector(dict(labels))}"
    return [*APPLY_FLAGS, label_flag, f"--description={description}"]
