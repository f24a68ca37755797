"""Renders a ConsoleStack: the cluster's registration in Plural Console, and its agent."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from crossboot.chart import Chart
from crossboot.documents.model import (
    DocumentModel,
    Identifier,
    JsonValues,
    SecretField,
    reject_placeholder,
    validate_url,
)
from crossboot.stacks.stack import RenderContext, Stack, StackSpec
from crossboot.steps.console.agent import CHART, REPOSITORY, Agent
from crossboot.steps.console.cluster import (
    OWNERSHIP_METADATA_KEY,
    OWNERSHIP_TAG,
    Binding,
    ConsoleCluster,
)
from crossboot.steps.step import Step
from crossboot.values import Json


def normalize_console_url(url: str) -> str:
    """Return the origin of `url`, which may lack a scheme or include a page's path."""
    parts = urlsplit(validate_url(url if "://" in url else f"https://{url}", ("https",)))
    return f"{parts.scheme}://{parts.netloc}"


def _validate_not_blank(text: str) -> str:
    if not text.strip() or len(text) > 255:
        raise ValueError("must be 1 to 255 characters, and not blank")
    return text


NonBlankString = Annotated[str, AfterValidator(_validate_not_blank)]


class BindingSubject(DocumentModel):
    """Identifies a Console user or group."""

    user_email: Identifier | None = Field(
        default=None, description="The email address of a Console user."
    )
    group_name: Identifier | None = Field(default=None, description="The name of a Console group.")
    user_id: Identifier | None = Field(
        default=None, alias="UserID", description="The id of a Console user. Overrides `userEmail`."
    )
    group_id: Identifier | None = Field(
        default=None,
        alias="groupID",
        description="The id of a Console group. Overrides `groupName`.",
    )
    id: str | None = Field(
        default=None, description="The id that Console assigns to the binding. Ignored."
    )

    @model_validator(mode="after")
    def _validate_subject(self) -> Self:
        if not self.bindings:
            raise ValueError("userEmail or groupName is required")
        return self

    @property
    def bindings(self) -> list[Binding]:
        user = ("userId", self.user_id) if self.user_id else ("user", self.user_email)
        group = ("groupId", self.group_id) if self.group_id else ("group", self.group_name)
        return [(subject_type, name) for subject_type, name in (user, group) if name]


class Bindings(DocumentModel):
    read: list[BindingSubject] = Field(
        default_factory=list, description="The users and groups with read access to the cluster."
    )
    write: list[BindingSubject] = Field(
        default_factory=list, description="The users and groups with write access to the cluster."
    )


class ConsoleClusterFields(DocumentModel):
    handle: NonBlankString | None = Field(
        default=None,
        description=(
            "The cluster's unique handle in Console. Defaults to NAME-ACCOUNT-REGION in a "
            "ConsoleStack, and to `metadata.name` in a PluralCrossplaneCluster."
        ),
    )
    tags: dict[NonBlankString, NonBlankString] = Field(
        default_factory=dict, description="The cluster's tags in Console."
    )
    metadata: JsonValues = Field(
        default_factory=dict, description="The cluster's metadata in Console."
    )
    bindings: Bindings = Field(
        default_factory=Bindings,
        description="The users and groups that can access the cluster in Console.",
    )

    @model_validator(mode="after")
    def _validate_reserved_keys(self) -> Self:
        if OWNERSHIP_TAG in self.tags or OWNERSHIP_METADATA_KEY in self.metadata:
            raise ValueError(
                f"the tag {OWNERSHIP_TAG} and the metadata key {OWNERSHIP_METADATA_KEY} "
                "are reserved for crossboot"
            )
        return self

    def build_step_arguments(self) -> Json:
        return {
            "tags": self.tags,
            "metadata": self.metadata,
            "read": tuple(
                binding for subject in self.bindings.read for binding in subject.bindings
            ),
            "write": tuple(
                binding for subject in self.bindings.write for binding in subject.bindings
            ),
        }


class AgentFields(DocumentModel):
    repo_url: (
        Annotated[str, AfterValidator(lambda url: validate_url(url, ("https", "oci")))] | None
    ) = Field(
        default=None,
        description="The repository of the agent's chart. By default, Console serves the chart.",
    )
    chart_name: str | None = Field(
        default=None, description="The name of the agent's chart in `repoUrl`."
    )
    values: JsonValues = Field(default_factory=dict, description="Helm values for the agent.")

    def resolve_chart(self) -> Chart | None:
        """Return the configured chart, or None to use the chart that Console serves."""
        if self.repo_url is None and self.chart_name is None:
            return None
        return Chart(self.chart_name or CHART, (self.repo_url or REPOSITORY).rstrip("/"))


class ConsoleSpec(StackSpec, ConsoleClusterFields):
    url: Annotated[
        str, AfterValidator(reject_placeholder), AfterValidator(normalize_console_url)
    ] = Field(description="The URL of Plural Console.")
    token: SecretField = Field(description="A secret reference to a Console access token.")
    name: NonBlankString | None = Field(
        default=None,
        description="The cluster's display name in Console. Defaults to the cluster's name.",
    )
    project: Identifier | None = Field(
        default=None,
        description="The name of the Console project. Defaults to Console's default project.",
    )
    agent: AgentFields = Field(
        default_factory=AgentFields, description="The chart and values of the Plural agent."
    )


class ConsoleStack(Stack):
    """Registers the cluster in Plural Console and installs the Plural agent."""

    spec: ConsoleSpec = Field(description="The configuration of this ConsoleStack.")

    def render_steps(self, context: RenderContext) -> list[Step]:
        spec = self.spec
        console_cluster = ConsoleCluster(
            url=spec.url,
            token=spec.token,
            handle=spec.handle or _build_default_handle(context),
            name=spec.name or context.cluster_info.name or spec.handle or context.name,
            project=spec.project,
            **spec.build_step_arguments(),
        )
        agent = Agent(
            cluster=console_cluster, chart=spec.agent.resolve_chart(), values=spec.agent.values
        )
        return [console_cluster, agent.with_dependencies(console_cluster)]


def _build_default_handle(context: RenderContext) -> str:
    """Return a handle that is unique in Console.

    A cluster name is unique only within an account and region.
    """
    cluster_info = context.cluster_info
    return "-".join(
        filter(None, (context.name, cluster_info.account, cluster_info.region, cluster_info.scope))
    )
