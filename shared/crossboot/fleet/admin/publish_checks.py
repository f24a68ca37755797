"""Rejects documents that would work only from the machine of whoever publishes them."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from crossboot.errors import Diagnostic, InvalidInputError, SourceLocation
from crossboot.fleet.store.installation import BOUNDARY_POLICY_NAME
from crossboot.fleet.store.revisions import build_chart_key
from crossboot.render.loader import Sources
from crossboot.render.parser import ParsedDocument
from crossboot.render.validation import (
    ALTERNATE_SAMPLE_CLUSTER_INFO,
    SampleRendering,
    validate_sources,
)
from crossboot.render.values_checks import check_inline_credentials
from crossboot.secrets import SecretRef
from crossboot.steps.aws.iam_role import IamRole
from crossboot.steps.helm.release import Release
from crossboot.steps.step import Step
from crossboot.values import FieldPath

LOCAL_SECRET_SOURCES = ("inline", "env", "file")


def validate_for_publishing(sources: Sources) -> list[SampleRendering]:
    """Return each profile's steps for a sample cluster, or raise `InvalidInputError`."""
    samples = validate_sources(sources)
    if sources.fleet is None:
        raise InvalidInputError("the paths contain no Fleet. `crossboot init` writes one")
    diagnostics = [*_check_google_keys(sources), *_check_chart_sources(sources, samples)]
    for sample in samples:
        for step in sample.graph.steps:
            diagnostics += _check_step(step)
    for documents in sources.profiles.values():
        for document in documents:
            diagnostics += _check_inline_secrets(document)
            diagnostics += check_inline_credentials(document)
    if diagnostics:
        raise InvalidInputError(diagnostics)
    return samples


def list_releases(samples: Sequence[SampleRendering]) -> list[Release]:
    return [step for sample in samples for step in sample.graph.steps if isinstance(step, Release)]


def _check_google_keys(sources: Sources) -> Iterator[Diagnostic]:
    assert sources.fleet and sources.fleet_document
    for index, profile in enumerate(sources.fleet.spec.profiles):
        if (key := profile.google_service_account_key) and key.source in LOCAL_SECRET_SOURCES:
            path = ("spec", "profiles", index, "googleServiceAccountKey")
            yield sources.fleet_document.build_diagnostic(path, _describe_local_secret(key))


def _check_chart_sources(
    sources: Sources, samples: Sequence[SampleRendering]
) -> Iterator[Diagnostic]:
    alternate_samples = validate_sources(sources, cluster_info=ALTERNATE_SAMPLE_CLUSTER_INFO)
    alternate_keys = {
        build_chart_key(release.chart) for release in list_releases(alternate_samples)
    }
    for release in list_releases(samples):
        if build_chart_key(release.chart) not in alternate_keys:
            message = "a chart's source cannot depend on the cluster, since `publish` stores it"
            yield Diagnostic(release.origin or SourceLocation(""), "", message)


def _check_step(step: Step) -> Iterator[Diagnostic]:
    location = step.origin or SourceLocation("")
    for reference in step.secret_references:
        if reference.source in ("env", "file"):
            yield Diagnostic(location, "", _describe_local_secret(reference))
    boundary = step.boundary if isinstance(step, IamRole) else None
    if boundary and not boundary.endswith(f"/{BOUNDARY_POLICY_NAME}"):
        message = (
            f"in a fleet every role has the boundary {BOUNDARY_POLICY_NAME}. Remove this field"
        )
        yield Diagnostic(location, "spec.aws.permissionsBoundary", message)


def _check_inline_secrets(parsed: ParsedDocument) -> Iterator[Diagnostic]:
    """Check every field, since a revision also stores those that no cluster renders."""
    document = parsed.document
    paths = list(_iter_inline_secret_paths(parsed.stack, ()))
    if (document.group, document.kind) == ("", "Secret"):
        paths += [(key,) for key in ("data", "stringData") if document.body.get(key)]
    for path in paths:
        yield document.build_diagnostic(path, _describe_local_secret(SecretRef("inline")))


def _iter_inline_secret_paths(value: object, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(value, SecretRef) and value.source == "inline":
        yield path
    elif isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            yield from _iter_inline_secret_paths(getattr(value, name), (*path, field.alias or name))
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _iter_inline_secret_paths(item, (*path, key))


def _describe_local_secret(reference: SecretRef) -> str:
    subject = "an inline secret" if reference.source == "inline" else f"the secret {reference}"
    return (
        f"{subject} cannot be published. Use a reference: {{secretsManager: ID}} or {{ssm: NAME}}"
    )
