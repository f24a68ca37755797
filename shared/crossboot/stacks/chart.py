"""Renders a ChartStack, which installs one Helm release."""

from dataclasses import replace
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from crossboot.chart import Chart
from crossboot.documents.fleet import Metadata
from crossboot.documents.model import (
    DnsLabel,
    DocumentModel,
    JsonValues,
    SecretField,
    build_pattern_validator,
    validate_url,
)
from crossboot.names import DNS_LABEL
from crossboot.secrets import SecretRef
from crossboot.stacks.stack import RenderContext, Stack, StackSpec
from crossboot.stacks.values_from import ValueSource, validate_target_paths
from crossboot.steps.helm.release import Release
from crossboot.steps.step import Step

ChartVersion = Annotated[
    str,
    build_pattern_validator(
        r"latest|v?[0-9]+(\.[0-9]+){0,2}([-+][0-9A-Za-z.+-]+)?",
        "a version such as 1.2.3 or 1.2, and not a range",
    ),
]
ReleaseName = Annotated[
    str,
    build_pattern_validator(
        rf"(?=.{{1,53}}$){DNS_LABEL}(\.{DNS_LABEL})*", "at most 53 of a-z, 0-9, - and ."
    ),
]
EMPTY_CHART = Chart("")


def _normalize_chart_url(url: str) -> str:
    return validate_url(url, ("https", "http", "oci")).rstrip("/")


class ChartFields(DocumentModel):
    """Specifies a Helm chart and its values."""

    repository: Annotated[str, AfterValidator(_normalize_chart_url)] | None = Field(
        default=None,
        description=(
            "The URL of a chart repository, or an `oci://` URL. ECR is read with the caller's "
            "AWS credentials."
        ),
    )
    chart: str | None = Field(
        default=None,
        description=(
            "A chart name in `repository`, an `oci://` or archive URL, or a path that starts "
            "with `.` or `/`."
        ),
    )
    version: ChartVersion | None = Field(
        default=None,
        description=(
            "An exact version (1.2.3), or a minor version (1.2) for its newest patch. Defaults "
            "to the stack's pinned version, or else the newest."
        ),
    )
    username: SecretField | None = Field(
        default=None, description="A secret reference to the repository's user name."
    )
    password: SecretField | None = Field(
        default=None, description="A secret reference to the repository's password."
    )
    values: JsonValues = Field(
        default_factory=dict, description="Helm values, merged over those of `valuesFiles`."
    )
    values_files: list[str] = Field(
        default_factory=list,
        description=(
            "Paths of Helm values files, read when the document is loaded and merged in order."
        ),
    )
    values_from: list[ValueSource] = Field(
        default_factory=list,
        description="Helm values that are read from secret references, and never stored.",
    )

    @model_validator(mode="after")
    def _validate_values_from(self) -> Self:
        validate_target_paths(self.values_from, self.values)
        return self

    @property
    def secret_values(self) -> dict[tuple[str, ...], SecretRef]:
        return {source.target_keys: source.reference for source in self.values_from}

    @model_validator(mode="after")
    def _validate_chart_source(self) -> Self:
        if self.chart and "://" in self.chart:
            _normalize_chart_url(self.chart)
        if self.chart and self.repository and _is_url_or_path(self.chart):
            raise ValueError("repository must not be set when chart is a URL or a path")
        tag = (self.chart or "").rpartition("/")[2].partition(":")[2]
        if tag and self.version not in (None, tag) and str(self.chart).startswith("oci://"):
            raise ValueError("version differs from the tag in chart. Remove one of the two")
        if self.username and not self.password:
            raise ValueError("password is required when username is set")
        if self.password and (self.repository or self.chart or "").startswith("http://"):
            validate_url(self.repository or self.chart or "", ("https",))
        return self

    def resolve_chart(self, default: Chart = EMPTY_CHART) -> Chart:
        """Return the chart that the fields specify, taking unset fields from `default`."""
        name = self.chart or default.name
        repository = None if _is_url_or_path(name) else self.repository or default.repository
        tag = None
        if name.startswith("oci://"):
            repository, _, name_and_tag = name.rpartition("/")
            name, _, tag = name_and_tag.partition(":")
        version = tag or self.version
        version = None if version == "latest" else version
        return Chart(name, repository, version, self.username, self.password)

    def resolve_default_chart(self, context: RenderContext, name: str, step_id: str) -> Chart:
        """Return the chart of the release `step_id`, with the defaults of the chart `name`.

        An archive or a directory has a fixed version, so the default version does not apply to it.
        """
        default = Chart(name, context.get_default(f"{name}.repository"))
        chart = self.resolve_chart(default)
        has_tag = ":" in (self.chart or "").rpartition("/")[2]
        if self.version or has_tag or chart.repository is None:
            return chart
        return replace(chart, version=context.resolve_default_version(name, step_id))


def _is_url_or_path(chart: str) -> bool:
    return "://" in chart or chart.startswith("/")


class ChartSpec(StackSpec, ChartFields):
    chart: str = Field(
        description=(
            "A chart name in `repository`, an `oci://` or archive URL, or a path that starts "
            "with `.` or `/`."
        )
    )
    namespace: DnsLabel = Field(
        default="default",
        description=(
            "The namespace of the release. Defaults to `metadata.namespace`, or else `default`."
        ),
    )

    @model_validator(mode="after")
    def _validate_repository(self) -> Self:
        if not (self.repository or _is_url_or_path(self.chart)):
            raise ValueError("repository is required unless chart is a URL or starts with ./")
        return self


class ReleaseMetadata(Metadata):
    name: ReleaseName = Field(description="The name of the Helm release.")


class ChartStack(Stack):
    """Installs one Helm release."""

    metadata: ReleaseMetadata = Field(description="The name and namespace of the release.")
    spec: ChartSpec = Field(description="The configuration of this ChartStack.")

    def get_crossplane_install_namespace(self) -> str | None:
        return self._namespace if self.spec.resolve_chart().base_name == "crossplane" else None

    def render_steps(self, context: RenderContext) -> list[Step]:
        release = Release(
            name=self.metadata.name,
            namespace=self._namespace,
            chart=self.spec.resolve_chart(),
            values=self.spec.values,
            values_from=self.spec.secret_values,
            is_crossplane=self.get_crossplane_install_namespace() is not None,
        )
        return [release]

    @property
    def _namespace(self) -> str:
        is_set = "namespace" in self.spec.model_fields_set
        return self.spec.namespace if is_set else self.metadata.namespace or self.spec.namespace
