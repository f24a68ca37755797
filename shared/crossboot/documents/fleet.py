"""Defines the Fleet document, which assigns stacks to clusters and configures rollouts."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from crossboot.documents.model import (
    AccountId,
    DnsLabel,
    DocumentModel,
    JsonValues,
    Region,
    SecretField,
    build_pattern_validator,
)

SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _parse_duration(value: Any) -> int:
    # A stored revision contains durations as integer seconds.
    if type(value) is int and value >= 0:
        return value
    if not isinstance(value, str) or not re.fullmatch(r"0|([0-9]{1,6}[smhd])+", value):
        raise ValueError("must be a duration with its unit, such as 90s, 15m or 1h30m")
    return sum(
        int(count) * SECONDS_PER_UNIT[unit] for count, unit in re.findall(r"(\d+)(\D)", value)
    )


Duration = Annotated[int, BeforeValidator(_parse_duration, json_schema_input_type=str)]
OrganizationalUnitId = Annotated[
    str,
    build_pattern_validator(
        r"ou-[a-z0-9]+-[a-z0-9]+|r-[a-z0-9]+", "the id of an organizational unit or root"
    ),
]
NON_EMPTY = Field(min_length=1)


def _reject_null_fields(data: Any) -> Any:
    """Raise ValueError if a field of `data` is null.

    A condition whose items are commented out is null. Ignoring it would match every cluster.
    """
    if isinstance(data, dict) and (null_keys := [key for key in data if data[key] is None]):
        raise ValueError(f"{null_keys[0]} is empty. Set a value or remove the field")
    return data


class Match(DocumentModel):
    """Selects the clusters that meet every condition that is set."""

    accounts: Annotated[list[AccountId], NON_EMPTY] | None = Field(
        default=None, description="AWS account ids."
    )
    organizational_units: Annotated[list[OrganizationalUnitId], NON_EMPTY] | None = Field(
        default=None, description="Ids of organizational units or roots, including nested units."
    )
    regions: Annotated[list[Region], NON_EMPTY] | None = Field(
        default=None, description="AWS regions."
    )
    names: Annotated[list[str], NON_EMPTY] | None = Field(
        default=None, description="Cluster names, which may contain the wildcards `*` and `?`."
    )
    tags: Annotated[dict[str, str], NON_EMPTY] = Field(
        default_factory=dict,
        description=(
            "Required tags, whose values may contain `*` and `?`. The tags of a hub's child are"
            " the labels of its managed resource."
        ),
    )
    hubs: Annotated[list[str], NON_EMPTY] | None = Field(
        default=None, description="For a hub's children: the name or ARN of the hub."
    )
    namespaces: Annotated[list[str], NON_EMPTY] | None = Field(
        default=None,
        description="For a hub's children: the namespace of the managed resource on the hub.",
    )

    @model_validator(mode="before")
    @classmethod
    def _validate_conditions(cls, data: Any) -> Any:
        return _reject_null_fields(data)


class Profile(DocumentModel):
    """Assigns stacks and settings to the clusters that it matches."""

    name: DnsLabel = Field(description="The name of the profile, unique in the Fleet.")
    match: Match = Field(
        default_factory=Match,
        description="The clusters to enroll with this profile. Defaults to every cluster.",
    )
    stacks: Annotated[list[str], NON_EMPTY] = Field(
        description=(
            "Files and directories of documents. A repeated document is merged over the earlier"
            " one."
        )
    )
    drift: Literal["repair", "report"] = Field(
        default="repair", description="Whether drift is repaired or only reported."
    )
    adopt: list[str] = Field(
        default_factory=list,
        description="Step ids or patterns whose existing resources crossboot may adopt.",
    )
    switch_authentication_mode: bool = Field(
        default=False,
        description=(
            "Whether to switch a CONFIG_MAP cluster to API_AND_CONFIG_MAP, which is irreversible."
        ),
    )
    hub: bool = Field(
        default=False,
        description="Whether to manage the clusters that this cluster's Crossplane creates.",
    )
    google_service_account_key: SecretField | None = Field(
        default=None,
        description=(
            "A secret reference to the key that authenticates to a hub's GKE children, whose "
            "kubeconfigs contain no token."
        ),
    )

    @model_validator(mode="before")
    @classmethod
    def _validate_match(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("match", {}) is None:
            raise ValueError("match is empty. Write `match: {}` to match every cluster")
        return data


class Wave(DocumentModel):
    """Groups the clusters that receive a revision in the same stage of a rollout."""

    name: DnsLabel = Field(description="The name of the wave.")
    match: Match = Field(
        default_factory=Match, description="The conditions that the wave's clusters meet."
    )
    profiles: Annotated[list[DnsLabel], NON_EMPTY] | None = Field(
        default=None, description="The names of the profiles to which the wave is limited."
    )

    @model_validator(mode="before")
    @classmethod
    def _validate_conditions(cls, data: Any) -> Any:
        return _reject_null_fields(data)


class Rollout(DocumentModel):
    waves: list[Wave] = Field(
        default_factory=list,
        description=(
            "The waves, in order. A cluster is in the first that matches it. Unmatched clusters"
            " come last."
        ),
    )
    concurrency: Annotated[int, Field(ge=1)] = Field(
        default=10, description="The maximum number of clusters that are updated at the same time."
    )
    soak: Duration = Field(
        default=600,
        description="How long a wave must stay healthy before the next one starts, such as 10m.",
    )
    deadline: Annotated[Duration, Field(ge=1)] = Field(
        default=1800, description="How long a cluster may take to become Ready, such as 30m."
    )


class FleetSpec(DocumentModel):
    accounts: list[AccountId] = Field(
        default_factory=list,
        description=(
            "The AWS accounts to search for clusters. Required unless `organizationalUnits` is set."
        ),
    )
    organizational_units: list[OrganizationalUnitId] = Field(
        default_factory=list,
        description="The organizational units to search for clusters, including nested units.",
    )
    regions: Annotated[list[Region], NON_EMPTY] = Field(
        description="The regions to search for clusters."
    )
    profiles: Annotated[list[Profile], NON_EMPTY] = Field(
        description=(
            "A new cluster gets the first profile that matches it. Unmatched clusters are not "
            "managed."
        )
    )
    drift_interval: Annotated[Duration, Field(ge=60)] = Field(
        default=3600,
        description="How often a Ready cluster is checked for drift, such as 1h. At least 1m.",
    )
    rollout: Rollout = Field(
        default_factory=Rollout, description="How a new revision is rolled out to the clusters."
    )

    @model_validator(mode="after")
    def _validate_scope_and_profiles(self) -> Self:
        if not (self.accounts or self.organizational_units):
            raise ValueError("accounts or organizationalUnits is required")
        names = Counter(profile.name for profile in self.profiles)
        if duplicate_names := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two profiles are named {duplicate_names[0]}")
        for wave in self.rollout.waves:
            if unknown := set(wave.profiles or ()) - set(names):
                raise ValueError(f"wave {wave.name} refers to the unknown profile {min(unknown)}")
        return self


class Metadata(DocumentModel):
    model_config = DocumentModel.model_config | {"extra": "ignore"}

    name: str = Field(description="The name of the document.")
    namespace: DnsLabel | None = Field(
        default=None, description="The namespace of the document, for the kinds that use one."
    )
    labels: JsonValues = Field(default_factory=dict, description="The labels of the document.")


class Fleet(DocumentModel):
    """Assigns stacks to clusters and configures how changes are rolled out."""

    api_version: Literal["crossboot/v1alpha1"] = Field(
        description="The API group and version of the Fleet."
    )
    kind: Literal["Fleet"] = Field(description="The kind of the document.")
    metadata: Metadata = Field(description="The name of the fleet.")
    spec: FleetSpec = Field(description="The configuration of this Fleet.")

    @property
    def name(self) -> str:
        return self.metadata.name

    def find_profile(self, name: str | None) -> Profile | None:
        return next((profile for profile in self.spec.profiles if profile.name == name), None)
