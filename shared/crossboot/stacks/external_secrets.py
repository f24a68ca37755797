"""Builds External Secrets Operator's ClusterSecretStore and ExternalSecret objects."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from crossboot.documents.model import (
    DnsLabel,
    DocumentModel,
    Identifier,
    ObjectName,
    Region,
    validate_url,
)
from crossboot.objects import ObjectRef
from crossboot.stacks.secret import SecretDataKey
from crossboot.stacks.stack import (
    RenderContext,
    RenderError,
    build_object_step,
    build_secret_prerequisite,
)
from crossboot.steps.step import Step
from crossboot.values import Json, deep_merge

API_VERSION = "external-secrets.io/v1"
Cloud = Literal["aws", "azure", "google"]
HttpsUrl = Annotated[Identifier, AfterValidator(lambda url: validate_url(url, ("https",)))]


def build_external_secret(name: str, namespace: str, store_ref: Json, data_spec: Json) -> Step:
    spec = {
        "refreshInterval": "1h",
        "secretStoreRef": store_ref,
        "target": {"name": name, "creationPolicy": "Owner"},
    }
    return build_object_step(
        API_VERSION, "ExternalSecret", name, namespace, spec=deep_merge(spec, data_spec)
    )


class SyncedSecret(DocumentModel):
    """Specifies a Secret that is synced from the secret store."""

    from_secret: Identifier = Field(
        description="The name of the secret in the cloud's secret store."
    )
    to_secret: ObjectName = Field(description="The name of the Kubernetes Secret.")
    to_namespace: DnsLabel = Field(description="The namespace of the Kubernetes Secret.")
    type: str = Field(default="Opaque", description="The type of the Kubernetes Secret.")

    def build_step(self, store_ref: Json) -> Step:
        data_spec = {
            "target": {"template": {"type": self.type}},
            "dataFrom": [{"extract": {"key": self.from_secret}}],
        }
        return build_external_secret(self.to_secret, self.to_namespace, store_ref, data_spec)


class SecretStoreFields(DocumentModel):
    store: bool = Field(
        default=False, description="Whether to create a ClusterSecretStore named after the cloud."
    )
    secrets: list[SyncedSecret] = Field(
        default_factory=list,
        description="The Secrets to sync from the store. Requires `enabled` and `store`.",
    )
    aws_access_key_id_key: SecretDataKey = Field(
        default="accessKeyID",
        alias="awsAccessKeyIDKey",
        description="The key of the AWS access key id in the `creds` Secret.",
    )
    aws_secret_access_key_key: SecretDataKey = Field(
        default="secretAccessKey",
        description="The key of the AWS secret access key in the `creds` Secret.",
    )
    aws_region: Region | None = Field(
        default=None,
        description="The region of AWS Secrets Manager. Defaults to the cluster's region.",
    )
    azure_vault_url: HttpsUrl | None = Field(
        default=None, description="The URL of the Azure Key Vault. Required for a store on Azure."
    )
    google_credentials_key: SecretDataKey = Field(
        default="creds",
        description="The key of the Google service account key in the `creds` Secret.",
    )
    google_project_id: Identifier | None = Field(
        default=None,
        alias="googleProjectID",
        description=(
            "The Google Cloud project of the store. Defaults to that of the GCP provider config."
        ),
    )

    def get_credential_keys(self, cloud: Cloud) -> dict[str, str]:
        """Map each `secretRef` field of the store to the key that it reads from the Secret."""
        if cloud == "aws":
            return {
                "accessKeyIDSecretRef": self.aws_access_key_id_key,
                "secretAccessKeySecretRef": self.aws_secret_access_key_key,
            }
        return (
            {"secretAccessKeySecretRef": self.google_credentials_key} if cloud == "google" else {}
        )

    def render_store_steps(
        self, context: RenderContext, cloud: Cloud, credentials_ref: ObjectRef | None
    ) -> list[Step]:
        """Return the store and its ExternalSecrets.

        If `credentials_ref` is None, the store authenticates with the identity of the operator's
        pod.
        """
        provider_name, settings = self._build_store_provider(context, cloud)
        prerequisites = []
        if credentials_ref and (keys := self.get_credential_keys(cloud)):
            secret_ref = {"name": credentials_ref.name, "namespace": credentials_ref.namespace}
            settings["auth"] = {
                "secretRef": {field: secret_ref | {"key": key} for field, key in keys.items()}
            }
            prerequisites.append(
                build_secret_prerequisite(credentials_ref.name, credentials_ref.namespace)
            )
        store = build_object_step(
            API_VERSION, "ClusterSecretStore", cloud, spec={"provider": {provider_name: settings}}
        )
        store_ref = {"name": cloud, "kind": store.ref.kind}
        return [
            *prerequisites,
            store.with_dependencies(*prerequisites),
            *(secret.build_step(store_ref) for secret in self.secrets),
        ]

    def _build_store_provider(self, context: RenderContext, cloud: Cloud) -> tuple[str, Json]:
        """Return the key and the value of the store's `spec.provider` entry for `cloud`."""
        if cloud == "aws":
            return "aws", {"service": "SecretsManager", "region": self.aws_region or context.region}
        if cloud == "azure":
            if self.azure_vault_url is None:
                raise RenderError(("azureVaultUrl",), "is required for a store on Azure")
            return "azurekv", {"authType": "ManagedIdentity", "vaultUrl": self.azure_vault_url}
        if self.google_project_id is None:
            message = "is required for a store on Google, unless a GCP provider config sets it"
            raise RenderError(("googleProjectID",), message)
        return "gcpsm", {"projectID": self.google_project_id}
