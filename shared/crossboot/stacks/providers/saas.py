"""Renders the providers that authenticate to a hosted service with a single Secret."""

import json
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from crossboot.documents.model import (
    DocumentModel,
    ObjectName,
    build_pattern_validator,
    reject_placeholder,
)
from crossboot.stacks.external_secrets import build_external_secret
from crossboot.stacks.providers.provider import (
    ProviderDefinition,
    ProviderSpec,
    ProviderStack,
    SecretFields,
    WorkloadIdentity,
)
from crossboot.stacks.secret import SecretDataKey, has_secret
from crossboot.stacks.stack import RenderContext, RenderError
from crossboot.steps.step import Step
from crossboot.values import Json

# An empty key disables the ExternalSecret.
RemoteKey = Annotated[str, AfterValidator(lambda text: text and reject_placeholder(text))]


class RemoteSecret(DocumentModel):
    """Configures the ExternalSecret that creates the provider's Secret."""

    enabled: bool = Field(
        default=True,
        description="Whether to create an ExternalSecret if no document defines the Secret.",
    )
    remote_key: RemoteKey = Field(
        default="",
        description=(
            "The name of the secret in the secret store. If empty, no ExternalSecret is created."
        ),
    )
    secret_store_name: ObjectName = Field(
        default="default", description="The name of the secret store."
    )
    secret_store_kind: Literal["ClusterSecretStore", "SecretStore"] = Field(
        default="ClusterSecretStore", description="The kind of the secret store."
    )
    target_key: SecretDataKey | None = Field(
        default=None,
        description="The key to write in the Secret. If set, it must equal `secretKey`.",
    )


class SaasSpec(ProviderSpec, SecretFields):
    external_secret: RemoteSecret = Field(
        default_factory=RemoteSecret,
        description="Syncs the Secret `secretName` with External Secrets Operator.",
    )

    def build_environment(self) -> dict[str, str]:
        return {}

    def build_data_spec(self, key: str) -> Json:
        """Return the ExternalSecret fields that populate `key` of the Secret."""
        return {"data": [{"secretKey": key, "remoteRef": {"key": self.external_secret.remote_key}}]}


class SaasStack(ProviderStack):
    spec: SaasSpec = Field(
        default_factory=SaasSpec, description="The configuration of the provider."
    )

    definition: ClassVar[ProviderDefinition]
    # Overrides the name of the ServiceAccount and runtime config, `<cluster>-<provider>`.
    fixed_name: ClassVar[str | None] = None

    def get_provider_config_name(self, context: RenderContext) -> str:
        return self.spec.provider_config_name or self.definition.key

    def render_provider_steps(self, context: RenderContext) -> list[Step]:
        identity = WorkloadIdentity(env=self.spec.build_environment())
        steps = self.build_installation(self.definition, context, identity, self.fixed_name).steps
        if self.spec.secret_name is None:
            return steps
        credentials = self.spec.build_secret_credentials(context)
        configs = self.build_provider_configs(
            self.definition, context, {"credentials": credentials}
        )
        return [
            *steps,
            *self._render_external_secret(context, **credentials["secretRef"]),
            *configs,
        ]

    def _render_external_secret(
        self, context: RenderContext, name: str, namespace: str, key: str
    ) -> list[Step]:
        external_secret = self.spec.external_secret
        if not (external_secret.enabled and external_secret.remote_key) or has_secret(
            context, name, namespace
        ):
            return []
        if external_secret.target_key not in (None, key):
            message = f"must equal secretKey ({key}), which is the key that the provider reads"
            raise RenderError(("spec", "externalSecret", "targetKey"), message)
        store_ref = {
            "name": external_secret.secret_store_name,
            "kind": external_secret.secret_store_kind,
        }
        return [build_external_secret(name, namespace, store_ref, self.spec.build_data_spec(key))]


class GitHubApp(DocumentModel):
    """Names the properties of the remote JSON secret with the GitHub App credentials."""

    enabled: bool = Field(default=True, description="Whether to authenticate as a GitHub App.")
    app_id_key: str = Field(
        default="GH_APP_ID", description="The property that contains the app id."
    )
    installation_id_key: str = Field(
        default="GH_APP_INSTALLATION_ID",
        description="The property that contains the installation id.",
    )
    private_key_key: str = Field(
        default="GH_APP_KEY",
        description="The property that contains the private key in PEM format.",
    )


class GitHubSecret(RemoteSecret):
    remote_key: RemoteKey = Field(
        default="github-provider-token",
        description=(
            "The name of the secret in the secret store. If empty, no ExternalSecret is created."
        ),
    )
    github_app: GitHubApp | None = Field(
        default=None,
        description=(
            "Builds the credentials from a GitHub App. `{}` uses the default property names."
        ),
    )


class GitHubSpec(SaasSpec):
    github_org: Annotated[str, build_pattern_validator(r"[\w.-]*", "an organization's name")] = (
        Field(
            default="",
            description="The organization, passed as GITHUB_OWNER. Required with `githubApp`.",
        )
    )
    external_secret: GitHubSecret = Field(
        default_factory=GitHubSecret,
        description="Syncs the Secret `secretName` with External Secrets Operator.",
    )

    def build_environment(self) -> dict[str, str]:
        return {"GITHUB_OWNER": self.github_org} if self.github_org else {}

    def build_data_spec(self, key: str) -> Json:
        app, remote_key = self.external_secret.github_app, self.external_secret.remote_key
        if not (app and app.enabled):
            return super().build_data_spec(key)
        if not self.github_org:
            raise RenderError(("spec", "githubOrg"), "is required with a githubApp")
        remote_properties = {
            "id": app.app_id_key,
            "installation_id": app.installation_id_key,
            "pem_file": app.private_key_key,
        }
        app_auth = ", ".join(
            f'"{field}": {{{{ .{field} | toJson }}}}' for field in remote_properties
        )
        template = f'{{"owner": {json.dumps(self.github_org)}, "app_auth": [{{ {app_auth} }}]}}'
        return {
            "target": {"template": {"engineVersion": "v2", "data": {key: template}}},
            "data": [
                {"secretKey": field, "remoteRef": {"key": remote_key, "property": name}}
                for field, name in remote_properties.items()
            ],
        }


class GitHubProviderStack(SaasStack):
    """Installs the GitHub provider, and its provider configs if `secretName` is set."""

    spec: GitHubSpec = Field(
        default_factory=GitHubSpec, description="The configuration of this GitHubProviderStack."
    )
    definition = ProviderDefinition(
        "github",
        "github.m.upbound.io/v1beta1",
    )


class ListmonkProviderStack(SaasStack):
    """Installs the Listmonk provider, and its provider configs if `secretName` is set."""

    definition = ProviderDefinition(
        "listmonk",
        "listmonk.m.crossplane.io/v1beta1",
    )


class OpenPanelProviderStack(SaasStack):
    """Installs the OpenPanel provider, and its provider configs if `secretName` is set."""

    definition = ProviderDefinition(
        "openpanel",
        "openpanel.m.crossplane.io/v1beta1",
    )


class ZitadelProviderStack(SaasStack):
    """Installs the Zitadel provider, and its provider configs if `secretName` is set."""

    definition = ProviderDefinition(
        "zitadel",
        "zitadel.m.crossplane.io/v1beta1",
    )
    fixed_name = "zitadel"
