"""Implements the EKS API, with the real service's error codes and messages."""

import secrets
import time
import uuid
from typing import Any

from botocore import xform_name

from crossboot_sandbox.aws import iam
from crossboot_sandbox.aws.calls import Call
from crossboot_sandbox.aws.eks import (
    AccessEntry,
    Addon,
    Association,
    AuthenticationModeUpdate,
    EksCluster,
    FakeEks,
    Timer,
)
from crossboot_sandbox.aws.wire import AwsError

type Json = dict[str, Any]

_NEXT_AUTHENTICATION_MODE = {"CONFIG_MAP": "API_AND_CONFIG_MAP", "API_AND_CONFIG_MAP": "API"}


def handle_call(eks: FakeEks, call: Call) -> Json:
    operation = getattr(_EksOperations(eks, call), xform_name(call.operation), None)
    if operation is None:
        raise AwsError(400, "NotImplemented", f"The sandbox does not implement {call.action}")
    return operation() or {}


def _build_not_found_error(message: str) -> AwsError:
    return AwsError(404, "ResourceNotFoundException", message)


def _build_in_use_error(message: str) -> AwsError:
    return AwsError(409, "ResourceInUseException", message)


def _build_invalid_parameter_error(message: str) -> AwsError:
    return AwsError(400, "InvalidParameterException", message)


class _EksOperations:
    """Handles one call. Each public method implements the EKS operation of the same name."""

    def __init__(self, eks: FakeEks, call: Call) -> None:
        self._eks, self._delays, self._params = eks, eks.delays, call.params
        self._clusters = eks.get_clusters(call.account, call.region)

    @property
    def _cluster(self) -> EksCluster:
        name = self._params.get("clusterName") or self._params["name"]
        if cluster := self._clusters.get(name):
            return cluster
        raise _build_not_found_error(f"No cluster found for name: {name}.")

    @property
    def _running_cluster(self) -> EksCluster:
        if (status := self._cluster.status) not in ("ACTIVE", "UPDATING"):
            message = f"Cluster '{self._cluster.name}' is in {status} status"
            raise AwsError(400, "InvalidRequestException", message)
        return self._cluster

    def _paginate_items(self, result_key: str, items: list[Any]) -> Json:
        page_size = self._params.get("maxResults", 100)
        if page_size > 100:
            raise _build_invalid_parameter_error("maxResults must be between 1 and 100")
        start = int(self._params.get("nextToken", 0))
        continuation = (
            {"nextToken": str(start + page_size)} if start + page_size < len(items) else {}
        )
        return {result_key: items[start : start + page_size], **continuation}

    def describe_cluster(self) -> Json:
        return {"cluster": self._cluster.describe_cluster()}

    def list_clusters(self) -> Json:
        return self._paginate_items("clusters", sorted(self._clusters))

    def update_cluster_config(self) -> Json:
        cluster = self._running_cluster
        requested_mode = self._params.get("accessConfig", {}).get("authenticationMode")
        if not requested_mode:
            raise AwsError(400, "NotImplemented", "The sandbox can only update authenticationMode")
        if cluster.is_updating:
            raise _build_in_use_error(
                f"Cannot AccessConfigUpdate because cluster {cluster.name} "
                "currently has an update in progress"
            )
        if requested_mode != _NEXT_AUTHENTICATION_MODE.get(mode := cluster.authentication_mode):
            raise _build_invalid_parameter_error(
                f"Unsupported authentication mode update from {mode} to {requested_mode}"
            )
        update = AuthenticationModeUpdate(
            str(uuid.uuid4()), requested_mode, Timer(self._delays, "access_entry")
        )
        cluster.updates.append(update)
        return _build_update_response(update, is_complete=False)

    def describe_update(self) -> Json:
        for update in self._cluster.updates:
            if update.id == self._params["updateId"]:
                return _build_update_response(update, is_complete=update.timer.has_elapsed)
        raise _build_not_found_error(f"No update found for ID: {self._params['updateId']}")

    # Access entries

    @property
    def _access_entries(self) -> dict[str, AccessEntry]:
        if self._cluster.authentication_mode == "CONFIG_MAP":
            raise AwsError(
                400,
                "InvalidRequestException",
                "The cluster's authentication mode must be set to one of "
                "[API, API_AND_CONFIG_MAP] to perform this operation.",
            )
        return self._cluster.access_entries

    @property
    def _access_entry(self) -> AccessEntry:
        if entry := self._access_entries.get(self._params["principalArn"]):
            return entry
        raise _build_not_found_error("The specified principalArn could not be found.")

    def create_access_entry(self) -> Json:
        cluster, principal = self._running_cluster, self._params["principalArn"]
        if principal in self._access_entries:
            raise _build_in_use_error(
                "The specified access entry resource is already in use on this cluster."
            )
        principal_id = self._eks.find_principal_id(principal, min_age_seconds=self._delays.iam)
        if not principal_id or ":role/aws-service-role/" in principal:
            raise _build_invalid_parameter_error(
                "The specified principalArn is invalid: invalid principal"
            )
        entry = cluster.add_access_entry(principal, principal_id, self._params, self._delays)
        return {"accessEntry": entry.fields}

    def describe_access_entry(self) -> Json:
        return {"accessEntry": self._access_entry.fields}

    def list_access_entries(self) -> Json:
        return self._paginate_items("accessEntries", sorted(self._access_entries))

    def delete_access_entry(self) -> None:
        del self._access_entries[self._access_entry.fields["principalArn"]]

    def associate_access_policy(self) -> Json:
        entry, arn = self._access_entry, self._params["policyArn"]
        if not arn.startswith(f"arn:{self._cluster.partition}:eks::aws:cluster-access-policy/"):
            raise _build_not_found_error("The specified policyArn could not be found.")
        policy = {"policyArn": arn, "accessScope": self._params["accessScope"]}
        if arn not in entry.policies or entry.policies[arn][0] != policy:
            entry.policies[arn] = (policy, Timer(self._delays, "access_entry"))
        return self._select_params("clusterName", "principalArn") | {
            "associatedAccessPolicy": policy
        }

    def disassociate_access_policy(self) -> None:
        if not self._access_entry.policies.pop(self._params["policyArn"], None):
            raise _build_not_found_error("The specified policyArn could not be found.")

    def list_associated_access_policies(self) -> Json:
        policies = [policy for policy, _ in self._access_entry.policies.values()]
        page = self._paginate_items("associatedAccessPolicies", policies)
        return self._select_params("clusterName", "principalArn") | page

    def _select_params(self, *names: str) -> Json:
        """Return the request parameters in `names`, omitting those that were not sent."""
        return {name: self._params[name] for name in names if name in self._params}

    # Pod Identity

    @property
    def _association(self) -> Association:
        if association := self._cluster.associations.get(self._params["associationId"]):
            return association
        raise _build_not_found_error(
            f"No association found for ID: {self._params['associationId']}"
        )

    def _validate_pod_identity_role(self) -> None:
        role = iam.find_role(self._params["roleArn"], min_age_seconds=self._delays.iam)
        if not role:
            raise _build_invalid_parameter_error("Role provided in the request does not exist")
        if role.account_id != self._cluster.account:
            raise AwsError(403, "AccessDeniedException", "Cross-account pass role is not allowed.")
        if not iam.has_pod_identity_trust(role):
            raise _build_invalid_parameter_error("Trust policy of the role provided is invalid")

    def create_pod_identity_association(self) -> Json:
        cluster, params = self._running_cluster, self._params
        if association := cluster.find_association(params["namespace"], params["serviceAccount"]):
            raise _build_in_use_error(
                f"Association already exists: {association.fields['associationId']}"
            )
        self._validate_pod_identity_role()
        association_id = "a-" + secrets.token_hex(9)[:17]
        fields = self._select_params("clusterName", "namespace", "serviceAccount", "roleArn") | {
            "associationId": association_id,
            "associationArn": cluster.build_arn("podidentityassociation", association_id),
            "createdAt": time.time(),
            "tags": dict(params.get("tags", {})),
        }
        cluster.associations[association_id] = Association(
            fields, Timer(self._delays, "association")
        )
        return {"association": fields}

    def list_pod_identity_associations(self) -> Json:
        filters = self._select_params("namespace", "serviceAccount")
        keys = ("clusterName", "namespace", "serviceAccount", "associationArn", "associationId")
        summaries = [
            {key: association.fields[key] for key in keys}
            for association in self._cluster.associations.values()
            if filters.items() <= association.fields.items()
        ]
        return self._paginate_items("associations", summaries)

    def describe_pod_identity_association(self) -> Json:
        return {"association": self._association.fields}

    def update_pod_identity_association(self) -> Json:
        association = self._association
        if "roleArn" in self._params:
            self._validate_pod_identity_role()
            association.previous_role_arn = association.effective_role_arn
            association.timer = Timer(self._delays, "association")
            association.fields["roleArn"] = self._params["roleArn"]
        return {"association": association.fields}

    def delete_pod_identity_association(self) -> Json:
        fields = self._association.fields
        del self._cluster.associations[fields["associationId"]]
        return {"association": fields}

    # Add-ons

    @property
    def _addon(self) -> Addon:
        name = self._params["addonName"]
        if addon := self._cluster.addons.get(name):
            return addon
        raise _build_not_found_error(f"No addon: {name} found in cluster: {self._cluster.name}")

    def create_addon(self) -> Json:
        cluster, name = self._running_cluster, self._params["addonName"]
        if name in cluster.addons:
            raise _build_in_use_error("Addon already exists.")
        fields: dict[str, Any] = self._select_params(
            "clusterName", "addonName", "configurationValues"
        ) | {
            "addonArn": cluster.build_arn("addon", name, str(uuid.uuid4())),
            "addonVersion": self._params.get("addonVersion", "v1.0.0-eksbuild.1"),
            "createdAt": time.time(),
            "health": {"issues": []},
            "tags": dict(self._params.get("tags", {})),
        }
        cluster.addons[name] = Addon(fields, Timer(self._delays, "addon"))
        return {"addon": fields | {"status": "CREATING"}}

    def describe_addon(self) -> Json:
        return {"addon": self._addon.fields | {"status": self._addon.status}}

    def list_addons(self) -> Json:
        return self._paginate_items("addons", sorted(self._cluster.addons))

    def delete_addon(self) -> Json:
        fields = self._addon.fields
        del self._cluster.addons[fields["addonName"]]
        return {"addon": fields | {"status": "DELETING"}}

    # Fargate profiles (one per namespace)

    @property
    def _namespace_by_fargate_profile(self) -> dict[str, str]:
        return {
            f"fp-{index}": namespace
            for index, namespace in enumerate(self._cluster.fargate_namespaces)
        }

    def list_fargate_profiles(self) -> Json:
        return self._paginate_items("fargateProfileNames", list(self._namespace_by_fargate_profile))

    def describe_fargate_profile(self) -> Json:
        if (name := self._params["fargateProfileName"]) not in self._namespace_by_fargate_profile:
            raise _build_not_found_error(f"No Fargate Profile found with name: {name}.")
        profile = self._select_params("clusterName", "fargateProfileName") | {
            "fargateProfileArn": self._cluster.build_arn("fargateprofile", name, self._cluster.id),
            "selectors": [{"namespace": self._namespace_by_fargate_profile[name]}],
            "status": "ACTIVE",
        }
        return {"fargateProfile": profile}

    # Tags

    @property
    def _resource_tags(self) -> dict[str, str]:
        arn = self._params["resourceArn"]
        for cluster in list(self._clusters.values()):
            if cluster.arn == arn:
                return cluster.tags
            for subresources in (cluster.access_entries, cluster.associations, cluster.addons):
                for subresource in subresources.values():
                    if arn in subresource.fields.values() and ":eks:" in arn:
                        tags: dict[str, str] = subresource.fields["tags"]
                        return tags
        raise AwsError(404, "NotFoundException", f"Resource not found: {arn}")

    def tag_resource(self) -> None:
        self._resource_tags.update(self._params["tags"])

    def untag_resource(self) -> None:
        for key in self._params["tagKeys"]:
            self._resource_tags.pop(key, None)

    def list_tags_for_resource(self) -> Json:
        return {"tags": self._resource_tags}


def _build_update_response(update: AuthenticationModeUpdate, *, is_complete: bool) -> Json:
    return {
        "update": {
            "id": update.id,
            "status": "Successful" if is_complete else "InProgress",
            "type": "AccessConfigUpdate",
            "params": [{"type": "AuthenticationMode", "value": f'"{update.mode}"'}],
            "errors": [],
        }
    }
