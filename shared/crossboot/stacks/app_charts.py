"""Defines the apps that a claim or an AppsStack can enable, and their Helm releases."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from crossboot.chart import Chart
from crossboot.documents.model import DnsLabel, DocumentModel, Identifier
from crossboot.names import to_kubernetes_name
from crossboot.stacks.chart import ChartFields
from crossboot.stacks.external_secrets import HttpsUrl, SecretStoreFields
from crossboot.stacks.stack import RenderContext, build_object_step, build_secret_prerequisite
from crossboot.steps.helm.release import Release
from crossboot.steps.step import Step
from crossboot.values import Json, deep_merge


class App(ChartFields):
    """Configures an app's Helm release. Unset chart fields default to the pinned chart."""

    enabled: bool = Field(default=False, description="Whether to install the app.")

    def build_release(
        self, context: RenderContext, name: str, namespace: str, *extra_values: Json
    ) -> Release:
        """Return the release of the chart `name`. `extra_values` override its default values."""
        # The default values of Crossplane's chart apply only to a CrossplaneStack.
        is_crossplane = name == "crossplane"
        default_values = {} if is_crossplane else context.get_default(f"{name}.values")
        step_id = Release(name=name, namespace=namespace).id
        return Release(
            name=name,
            namespace=namespace,
            chart=self.resolve_default_chart(context, name, step_id),
            values=deep_merge(default_values, *extra_values, self.values),
            values_from=self.secret_values,
            is_crossplane=is_crossplane,
        )

    def render_release(self, context: RenderContext, name: str, namespace: str) -> list[Step]:
        """Return the app's release, or no steps if the app is disabled."""
        return [self.build_release(context, name, namespace)] if self.enabled else []


def _validate_git_url(url: str) -> str:
    if url.endswith("/SOMETHING"):
        raise ValueError("is a placeholder. Replace it with the repository's URL")
    if re.match(r"https?://[^/]*@", url):
        raise ValueError("must not contain credentials. Put them in an Argo CD repository Secret")
    return url


class ArgoCd(App):
    """Configures Argo CD and its root Application."""

    host: Identifier = Field(
        default="acme.com", description="The domain name of the Argo CD server."
    )
    repo_url: Annotated[Identifier, AfterValidator(_validate_git_url)] | None = Field(
        default=None,
        alias="repoURL",
        description=(
            "The Git repository of the root Application. If unset, no Application is created."
        ),
    )
    source_path: str = Field(
        default=".", description="The root Application's directory in `repoURL`."
    )
    destination_namespace: DnsLabel = Field(
        default="argo-cd", description="The namespace into which the root Application deploys."
    )

    def render_steps(self, context: RenderContext, *, has_traefik: bool) -> list[Step]:
        if not self.enabled:
            return []
        domain_values = {"global": {"domain": self.host}}
        ingress_values = context.get_default("argo-cd.ingressValues") if has_traefik else {}
        release = self.build_release(context, "argo-cd", "argocd", domain_values, ingress_values)
        if self.repo_url is None:
            return [release]
        spec = {
            "project": "default",
            "source": {
                "repoURL": self.repo_url,
                "targetRevision": "HEAD",
                "path": self.source_path,
            },
            "destination": {
                "server": "https://kubernetes.default.svc",
                "namespace": self.destination_namespace,
            },
            "syncPolicy": {"automated": {"selfHeal": True, "prune": True, "allowEmpty": True}},
        }
        application = build_object_step(
            "argoproj.io/v1alpha1", "Application", "apps", "argocd", spec=spec
        )
        application.manifest["metadata"]["finalizers"] = ["resources-finalizer.argocd.argoproj.io"]
        return [release, application.with_dependencies(release)]


class Dynatrace(App):
    """Configures the Dynatrace operator and its DynaKube."""

    api_url: HttpsUrl | None = Field(
        default=None,
        description="The API URL of the Dynatrace environment. Required if the app is enabled.",
    )
    oath_credentials_secret_name: str | None = Field(
        default=None,
        description=(
            "Accepted for compatibility with dot-kubernetes, which spells it this way, and ignored."
        ),
    )

    @model_validator(mode="after")
    def _validate_api_url(self) -> Self:
        if self.enabled and self.api_url is None:
            raise ValueError("apiUrl is required when enabled is true")
        return self

    def render_steps(self, context: RenderContext, dynakube_name: str | None) -> list[Step]:
        if not self.enabled:
            return []
        release = self.build_release(context, "dynatrace-operator", "dynatrace")
        token_secret = build_secret_prerequisite("dynatrace", "dynatrace")
        dynakube = build_object_step(
            "dynatrace.com/v1beta5",
            "DynaKube",
            to_kubernetes_name(dynakube_name or context.build_resource_name(), 40),
            "dynatrace",
            annotations={"feature.dynatrace.com/k8s-app-enabled": "true"},
            spec={
                "apiUrl": self.api_url,
                "tokens": "dynatrace",
                "oneAgent": {"cloudNativeFullStack": {"image": ""}},
                "activeGate": context.get_default("dynatrace-operator.activeGate"),
            },
        )
        return [release, token_secret, dynakube.with_dependencies(release, token_secret)]


class OpenFunction(App):
    """Configures OpenFunction's Helm release."""

    def resolve_default_chart(self, context: RenderContext, name: str, step_id: str) -> Chart:
        """Return the archive that dot-kubernetes installs, unless a chart field is set.

        An archive has no repository or version to override, so overrides apply to the chart in the
        repository.
        """
        chart = super().resolve_default_chart(context, name, step_id)
        archive_url = context.get_default("openfunction.archives").get(chart.version)
        has_override = self.chart or self.repository or self.version
        return self.resolve_chart(Chart(archive_url)) if archive_url and not has_override else chart


class ExternalSecrets(App, SecretStoreFields):
    """Configures External Secrets Operator, its secret store and the Secrets that it syncs."""


class Apps(DocumentModel):
    """Lists the optional apps. All are disabled by default."""

    crossplane: App = Field(
        default_factory=App, description="Crossplane. Ignored if another stack installs Crossplane."
    )
    argocd: ArgoCd = Field(
        default_factory=ArgoCd, description="Argo CD, in the namespace `argocd`."
    )
    openfunction: OpenFunction = Field(
        default_factory=OpenFunction,
        description="OpenFunction, in the namespace `openfunction`. It includes Dapr.",
    )
    dapr: App = Field(default_factory=App, description="Dapr, in the namespace `dapr-system`.")
    traefik: App = Field(
        default_factory=App,
        description="Traefik, in the namespace `traefik`. Enabling it gives Argo CD an Ingress.",
    )
    dynatrace: Dynatrace = Field(
        default_factory=Dynatrace,
        description=(
            "The Dynatrace operator. It needs the key `apiToken` in the Secret "
            "`dynatrace/dynatrace`."
        ),
    )
    external_secrets: ExternalSecrets = Field(
        default_factory=ExternalSecrets,
        description="External Secrets Operator, in the namespace `external-secrets`.",
    )

    def render_steps(self, context: RenderContext, claim_id: str | None) -> list[Step]:
        return [
            *self.openfunction.render_release(context, "openfunction", "openfunction"),
            *self.dapr.render_release(context, "dapr", "dapr-system"),
            *self.traefik.render_release(context, "traefik", "traefik"),
            *self.external_secrets.render_release(context, "external-secrets", "external-secrets"),
            *self._render_crossplane(context),
            *self.argocd.render_steps(context, has_traefik=self.traefik.enabled),
            *self.dynatrace.render_steps(context, dynakube_name=claim_id),
        ]

    def _render_crossplane(self, context: RenderContext) -> list[Step]:
        # A stack dedicated to Crossplane configures it in more detail, so it takes precedence.
        if any(stack.get_crossplane_install_namespace() for stack in context.stacks):
            return []
        return self.crossplane.render_release(context, "crossplane", context.crossplane_namespace)
