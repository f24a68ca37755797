"""Renders an AppsStack: a claim's namespaces, credentials and apps, without the cluster."""

from typing import Self

from pydantic import Field

from crossboot.documents.model import DnsLabel, DocumentModel, ObjectName
from crossboot.objects import BUILTIN_NAMESPACES, ObjectRef
from crossboot.secrets import SecretRef
from crossboot.stacks.app_charts import Apps
from crossboot.stacks.external_secrets import Cloud
from crossboot.stacks.providers import gcp
from crossboot.stacks.secret import SecretDataKey, SecretStack, has_secret
from crossboot.stacks.stack import (
    RenderContext,
    Stack,
    StackSpec,
    build_object_step,
    build_secret_prerequisite,
    build_secret_step,
    replace_fields,
    with_field_path_prefix,
)
from crossboot.steps.step import Step


class CredentialsSecret(DocumentModel):
    """Identifies the Secret that contains the cloud credentials."""

    name: ObjectName = Field(
        description="The name of the Secret. A SecretStack of this name supplies its data."
    )
    namespace: DnsLabel | None = Field(
        default=None, description="The namespace of the Secret. Defaults to Crossplane's namespace."
    )
    keys: list[SecretDataKey] = Field(
        default_factory=list,
        description="The keys that a child cluster copies from the hub's Secret.",
    )

    def resolve_ref(self, context: RenderContext) -> ObjectRef:
        return ObjectRef("v1", "Secret", self.name, self.namespace or context.crossplane_namespace)

    def build_step(self, context: RenderContext, hub_keys: list[str]) -> Step:
        """Return the step that creates the Secret or waits for it.

        The cluster's documents take precedence over copying `hub_keys` from the hub's Secret.
        """
        name, namespace = self.name, self.resolve_ref(context).namespace
        if has_secret(context, name, namespace):
            return build_secret_prerequisite(name, namespace)
        for stack in context.list_stacks(SecretStack):
            if stack.metadata.name == name:
                return stack.build_step(namespace)
        if hub_keys:
            data = {key: SecretRef("hubSecret", f"{namespace}/{name}", key) for key in hub_keys}
            return build_secret_step(name, namespace, data)
        return build_secret_prerequisite(name, namespace)


class ClusterContents(DocumentModel):
    """Lists the namespaces, credentials and apps to install in a cluster."""

    namespaces: list[DnsLabel] = Field(
        default_factory=list, description="The namespaces to create."
    )
    creds: CredentialsSecret | None = Field(
        default=None,
        description="The Secret with the cloud credentials that the secret store uses.",
    )
    apps: Apps = Field(default_factory=Apps, description="The apps to install.")

    def resolve_defaults(self, context: RenderContext, config_name: str = "default") -> Self:
        """Return a copy with the GCP project id and the `creds` namespace set from `context`."""
        external_secrets, creds = self.apps.external_secrets, self.creds
        project_id = external_secrets.google_project_id or gcp.find_project_id(context, config_name)
        external_secrets = replace_fields(external_secrets, google_project_id=project_id)
        apps = replace_fields(self.apps, external_secrets=external_secrets)
        if creds:
            creds = replace_fields(creds, namespace=creds.resolve_ref(context).namespace)
        return replace_fields(self, apps=apps, creds=creds)

    def render_steps(
        self,
        context: RenderContext,
        cloud: Cloud,
        claim_id: str | None = None,
        *,
        is_hub_child: bool = False,
    ) -> list[Step]:
        return [
            *self._render_namespaces(context),
            *self.apps.render_steps(context, claim_id),
            *self._render_credentials(context, cloud, is_hub_child=is_hub_child),
            *self._render_secret_store(context, cloud),
        ]

    @property
    def _has_secret_store(self) -> bool:
        return self.apps.external_secrets.enabled and self.apps.external_secrets.store

    def _render_namespaces(self, context: RenderContext) -> list[Step]:
        names = list(self.namespaces)
        if self.creds:
            names.append(self.creds.resolve_ref(context).namespace)
        return [
            build_object_step("v1", "Namespace", name)
            for name in names
            if name not in BUILTIN_NAMESPACES
        ]

    def _render_credentials(
        self, context: RenderContext, cloud: Cloud, *, is_hub_child: bool
    ) -> list[Step]:
        if self.creds is None:
            return []
        keys = list(self.creds.keys)
        if self._has_secret_store:
            keys += self.apps.external_secrets.get_credential_keys(cloud).values()
        return [self.creds.build_step(context, hub_keys=keys if is_hub_child else [])]

    def _render_secret_store(self, context: RenderContext, cloud: Cloud) -> list[Step]:
        external_secrets = self.apps.external_secrets
        if not self._has_secret_store:
            if external_secrets.secrets:
                context.notes.append(
                    "externalSecrets.secrets is ignored unless `enabled` and `store` are true."
                )
            return []
        if self.creds is None and external_secrets.get_credential_keys(cloud):
            context.notes.append(
                "`creds` is not set, so the secret store uses the operator pod's identity."
            )
        credentials_ref = self.creds.resolve_ref(context) if self.creds else None
        with with_field_path_prefix("apps", "externalSecrets"):
            return external_secrets.render_store_steps(context, cloud, credentials_ref)


class AppsSpec(StackSpec, ClusterContents):
    provider: Cloud = Field(
        default="aws", description="The cloud whose secret store External Secrets Operator reads."
    )


class AppsStack(Stack):
    """Installs namespaces, cloud credentials and apps."""

    spec: AppsSpec = Field(description="The configuration of this AppsStack.")

    def render_steps(self, context: RenderContext) -> list[Step]:
        with with_field_path_prefix("spec"):
            return self.spec.resolve_defaults(context).render_steps(context, self.spec.provider)
