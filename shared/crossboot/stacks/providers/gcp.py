"""Renders a GCPProviderStack: the GCP provider family and its provider configs."""

from typing import Annotated, Literal

from pydantic import Field

from crossboot.documents.model import DocumentModel, Identifier, build_pattern_validator
from crossboot.objects import ObjectRef
from crossboot.stacks.providers import provider
from crossboot.stacks.providers.provider import (
    FamilySpec,
    ProviderDefinition,
    ProviderStack,
    SecretKeySelector,
)
from crossboot.stacks.stack import RenderContext, require_fields
from crossboot.steps.step import Step
from crossboot.values import get_nested, omit_empty

GCP = ProviderDefinition(
    "gcp",
    "gcp.m.upbound.io/v1beta1",
    namespaced_from=2,
    has_legacy_users=True,
)
REQUIRED_FIELD_BY_SOURCE = {
    "InjectedIdentity": "serviceAccount",
    "ImpersonateServiceAccount": "credentials.impersonateServiceAccount",
    "Secret": "credentials.secretRef",
    "AccessToken": "credentials.secretRef",
}
Email = Annotated[
    Identifier, build_pattern_validator(r"[^@\s]+@[^@\s]+", "a service account's email address")
]


class ImpersonatedServiceAccount(DocumentModel):
    name: Email = Field(
        description="The email address of the Google service account to impersonate."
    )


class GcpCredentials(DocumentModel):
    source: Literal["InjectedIdentity", "ImpersonateServiceAccount", "Secret", "AccessToken"] = (
        Field(description="The credentials source. InjectedIdentity is GKE workload identity.")
    )
    secret_ref: SecretKeySelector | None = Field(
        default=None,
        description="The Secret key with the credentials. Required with Secret and AccessToken.",
    )
    impersonate_service_account: ImpersonatedServiceAccount | None = Field(
        default=None, description="Required with the source ImpersonateServiceAccount."
    )


class GcpSpec(FamilySpec):
    project_id: Identifier = Field(
        alias="projectID", description="The id of the Google Cloud project."
    )
    credentials: GcpCredentials = Field(
        description="How the provider authenticates to Google Cloud."
    )
    service_account: Email | None = Field(
        default=None,
        description=(
            "The Google service account that the pods use through workload identity. Required "
            "with InjectedIdentity."
        ),
    )


class GCPProviderStack(ProviderStack):
    """Installs the GCP provider family and its provider configs."""

    spec: GcpSpec = Field(description="The configuration of this GCPProviderStack.")

    def render_provider_steps(self, context: RenderContext) -> list[Step]:
        spec, source = self.spec, self.spec.credentials.source
        spec_fields = spec.model_dump(by_alias=True, exclude_none=True)
        require_fields(spec_fields, [REQUIRED_FIELD_BY_SOURCE[source]], f"with the source {source}")
        secret_ref = spec.credentials.secret_ref
        secret_fields = omit_empty(secretRef=secret_ref and secret_ref.build_reference(context))
        config_spec = {
            "projectID": spec.project_id,
            "credentials": spec_fields["credentials"] | secret_fields,
        }
        annotations = omit_empty(**{"iam.gke.io/gcp-service-account": spec.service_account})
        installation = self.build_installation(GCP, context, provider.WorkloadIdentity(annotations))
        return [*installation.steps, *self.build_provider_configs(GCP, context, config_spec)]


def find_project_id(context: RenderContext, config_name: str) -> str | None:
    """Return the project id of the GCP provider config `config_name`, or else of any other."""
    ids_by_config_name = {
        ref.name: get_nested(manifest, "spec", "projectID")
        for manifest in context.objects
        if (ref := ObjectRef.from_manifest(manifest)).group.startswith("gcp.")
        and ref.kind.endswith("ProviderConfig")
    }
    candidates = [
        ids_by_config_name.get(config_name),
        *(stack.spec.project_id for stack in context.list_stacks(GCPProviderStack)),
        *ids_by_config_name.values(),
    ]
    return next((str(project_id) for project_id in candidates if project_id), None)
