"""Renders an AzureProviderStack: the Azure provider family and its provider configs."""

from typing import Literal

from pydantic import Field

from crossboot.documents.model import DocumentModel, Identifier
from crossboot.stacks.providers import provider
from crossboot.stacks.providers.provider import (
    FamilySpec,
    ProviderDefinition,
    ProviderStack,
    SecretKeySelector,
)
from crossboot.stacks.stack import RenderContext, require_fields
from crossboot.steps.step import Step
from crossboot.values import omit_empty

AZURE = ProviderDefinition(
    "azure",
    "azure.m.upbound.io/v1beta1",
    namespaced_from=2,
    has_legacy_users=True,
)
CredentialsSource = Literal[
    "UserAssignedManagedIdentity", "SystemAssignedManagedIdentity", "OIDCTokenFile", "Secret"
]
# The provider's CRD does not require these fields, so it would fail only on first use.
REQUIRED_FIELDS_BY_SOURCE = {
    "UserAssignedManagedIdentity": ("subscriptionID", "tenantID", "clientID"),
    "SystemAssignedManagedIdentity": ("subscriptionID", "tenantID"),
    "OIDCTokenFile": ("subscriptionID", "tenantID", "clientID"),
    "Secret": ("credentials.secretRef",),
}


class AzureCredentials(DocumentModel):
    source: CredentialsSource = Field(
        description="The credentials source. OIDCTokenFile is Azure workload identity."
    )
    secret_ref: SecretKeySelector | None = Field(
        default=None,
        description="The Secret key with the credentials. Required with the source Secret.",
    )


class AzureSpec(FamilySpec):
    credentials: AzureCredentials = Field(description="How the provider authenticates to Azure.")
    subscription_id: Identifier | None = Field(
        default=None,
        alias="subscriptionID",
        description="The Azure subscription id. Required unless the source is Secret.",
    )
    tenant_id: Identifier | None = Field(
        default=None,
        alias="tenantID",
        description="The Azure tenant id. Required unless the source is Secret.",
    )
    client_id: Identifier | None = Field(
        default=None,
        alias="clientID",
        description=(
            "The identity's client id. Required with UserAssignedManagedIdentity and OIDCTokenFile."
        ),
    )


class AzureProviderStack(ProviderStack):
    """Installs the Azure provider family and its provider configs."""

    spec: AzureSpec = Field(description="The configuration of this AzureProviderStack.")

    def render_provider_steps(self, context: RenderContext) -> list[Step]:
        spec, source = self.spec, self.spec.credentials.source
        secret_ref = spec.credentials.secret_ref
        config_spec = omit_empty(
            credentials=omit_empty(
                source=source, secretRef=secret_ref and secret_ref.build_reference(context)
            ),
            subscriptionID=spec.subscription_id,
            tenantID=spec.tenant_id,
            clientID=spec.client_id,
        )
        require_fields(config_spec, REQUIRED_FIELDS_BY_SOURCE[source], f"with the source {source}")
        identity = provider.WorkloadIdentity()
        if source == "OIDCTokenFile":
            identity = provider.WorkloadIdentity(
                annotations={"azure.workload.identity/client-id": config_spec["clientID"]},
                pod_labels={"azure.workload.identity/use": "true"},
            )
        return [
            *self.build_installation(AZURE, context, identity).steps,
            *self.build_provider_configs(AZURE, context, config_spec),
        ]
