"""IAM roles, policies and OIDC providers. IAM is global; `region` only selects the partition."""

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from crossboot.clients.aws.session import AwsSession, Service
from crossboot.values import Json

if TYPE_CHECKING:
    from types_boto3_iam import IAMClient
    from types_boto3_iam.type_defs import CreateRoleRequestTypeDef, TagTypeDef

IAM: Service[IAMClient] = Service("iam")
NOT_FOUND_CODES = ("NoSuchEntity",)


@dataclass(frozen=True)
class RoleDescription:
    arn: str
    trust_policy: Json
    permissions_boundary: str | None
    tags: dict[str, str]


@dataclass(frozen=True)
class OidcProviderDescription:
    audiences: list[str]
    tags: dict[str, str]


@dataclass(frozen=True)
class IamRoleClient:
    """The operations on the role `role_name`."""

    aws: AwsSession
    region: str
    role_name: str

    def find_role(self) -> RoleDescription | None:
        with self._use_client(NOT_FOUND_CODES) as iam:
            role = iam.get_role(RoleName=self.role_name)["Role"]
            return RoleDescription(
                role["Arn"],
                # botocore decodes policy documents.
                cast(Json, role["AssumeRolePolicyDocument"]),
                role.get("PermissionsBoundary", {}).get("PermissionsBoundaryArn"),
                _parse_tags(role.get("Tags", ())),
            )
        return None

    def get_role_arn(self) -> str:
        with self._use_client() as iam:
            return iam.get_role(RoleName=self.role_name)["Role"]["Arn"]

    def create_role(self, role: RoleDescription, path: str, description: str) -> None:
        request: CreateRoleRequestTypeDef = {
            "RoleName": self.role_name,
            "Path": path,
            "Description": description,
            "AssumeRolePolicyDocument": json.dumps(role.trust_policy),
            "Tags": _format_tags(role.tags),
        }
        if role.permissions_boundary:
            request["PermissionsBoundary"] = role.permissions_boundary
        with self._use_client() as iam:
            iam.create_role(**request)

    def update_role(self, current: RoleDescription, desired: RoleDescription) -> None:
        """Write the attributes in which `desired` differs from `current`."""
        boundary, name = desired.permissions_boundary, self.role_name
        with self._use_client() as iam:
            if boundary and boundary != current.permissions_boundary:
                iam.put_role_permissions_boundary(RoleName=name, PermissionsBoundary=boundary)
            if desired.tags != current.tags:
                iam.tag_role(RoleName=name, Tags=_format_tags(desired.tags))
            if desired.trust_policy != current.trust_policy:
                document = json.dumps(desired.trust_policy)
                iam.update_assume_role_policy(RoleName=name, PolicyDocument=document)

    def delete_role(self) -> None:
        with self._use_client(NOT_FOUND_CODES) as iam:
            iam.delete_role(RoleName=self.role_name)

    def list_attached_policy_arns(self) -> list[str]:
        with self._use_client() as iam:
            paginator = iam.get_paginator("list_attached_role_policies")
            pages = paginator.paginate(RoleName=self.role_name)
            return sorted(
                policy["PolicyArn"] for page in pages for policy in page["AttachedPolicies"]
            )

    def get_inline_policies(self) -> Json:
        with self._use_client() as iam:
            pages = iam.get_paginator("list_role_policies").paginate(RoleName=self.role_name)
            names = [name for page in pages for name in page["PolicyNames"]]
            return {
                name: iam.get_role_policy(RoleName=self.role_name, PolicyName=name)[
                    "PolicyDocument"
                ]
                for name in names
            }

    def set_policies(self, policy_arns: Collection[str], inline_policies: Json) -> None:
        """Make these the role's only policies. Removals come first, to stay within the quotas."""
        name = self.role_name
        attached_arns, current_inline = self.list_attached_policy_arns(), self.get_inline_policies()
        with self._use_client() as iam:
            for arn in sorted(set(attached_arns).difference(policy_arns)):
                iam.detach_role_policy(RoleName=name, PolicyArn=arn)
            for policy_name in current_inline.keys() - inline_policies.keys():
                iam.delete_role_policy(RoleName=name, PolicyName=policy_name)
            for arn in sorted(set(policy_arns).difference(attached_arns)):
                iam.attach_role_policy(RoleName=name, PolicyArn=arn)
            for policy_name, policy in inline_policies.items():
                if current_inline.get(policy_name) != policy:
                    iam.put_role_policy(
                        RoleName=name, PolicyName=policy_name, PolicyDocument=json.dumps(policy)
                    )

    def _use_client(
        self, ignore_error_codes: Collection[str] = ()
    ) -> AbstractContextManager[IAMClient]:
        return self.aws.use_client(IAM, self.region, ignore_error_codes=ignore_error_codes)


def find_oidc_provider(aws: AwsSession, region: str, arn: str) -> OidcProviderDescription | None:
    with aws.use_client(IAM, region, ignore_error_codes=NOT_FOUND_CODES) as iam:
        provider = iam.get_open_id_connect_provider(OpenIDConnectProviderArn=arn)
        tags = _parse_tags(provider.get("Tags", ()))
        return OidcProviderDescription(provider["ClientIDList"], tags)
    return None


def create_oidc_provider(
    aws: AwsSession, region: str, url: str, provider: OidcProviderDescription
) -> None:
    with aws.use_client(IAM, region) as iam:
        iam.create_open_id_connect_provider(
            Url=url, ClientIDList=provider.audiences, Tags=_format_tags(provider.tags)
        )


def delete_oidc_provider(aws: AwsSession, region: str, arn: str) -> None:
    with aws.use_client(IAM, region) as iam:
        iam.delete_open_id_connect_provider(OpenIDConnectProviderArn=arn)


def has_policy(aws: AwsSession, policy_arn: str) -> bool:
    with aws.use_client(IAM, ignore_error_codes=NOT_FOUND_CODES) as iam:
        iam.get_policy(PolicyArn=policy_arn)
        return True
    return False


def _parse_tags(tags: Iterable[TagTypeDef]) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in tags}


def _format_tags(tags: Mapping[str, str]) -> list[TagTypeDef]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]
