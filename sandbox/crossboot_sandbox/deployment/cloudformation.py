"""Deploys a template to moto's CloudFormation, and implements the features that moto lacks."""

import copy
import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any
from unittest.mock import patch

from moto.cloudformation import parsing
from moto.cloudformation.models import cloudformation_backends
from moto.events.models import EventBus
from moto.utilities.utils import get_partition

from crossboot_sandbox.aws.server import FakeAws
from crossboot_sandbox.deployment.templates import CODE_BUCKET, CODE_KEY, load_transformed_template

NESTED_STACK_TYPE = "AWS::CloudFormation::Stack"
_clean_json = parsing.clean_json


@dataclass(frozen=True)
class DeployedStack:
    """Holds a stack's outputs and resources, including the resources of nested stacks.

    `resources` contains those whose condition is true, with every reference resolved. It includes
    resource types that moto does not support, although moto creates nothing for them.
    """

    outputs: dict[str, str]
    resources: dict[str, dict[str, Any]]

    def find_resources(self, resource_type: str) -> dict[str, dict[str, Any]]:
        """Return the properties of every resource of `resource_type`, keyed by logical ID."""
        return {
            name: resource["Properties"]
            for name, resource in self.resources.items()
            if resource["Type"] == resource_type
        }


def deploy_stack(
    aws: FakeAws, path: Path, name: str, account: str, region: str, parameters: Mapping[str, str]
) -> DeployedStack:
    # moto resolves AWS::Partition to `aws` in every region.
    text = json.dumps(load_transformed_template(path, region)).replace(
        "${AWS::Partition}", get_partition(region)
    )
    template = json.loads(text)
    if unknown_parameters := parameters.keys() - template["Parameters"].keys():
        raise ValueError(f"{path.name} has no parameter {', '.join(sorted(unknown_parameters))}")
    if CODE_BUCKET in json.dumps(template):
        _upload_code(aws, account, region)

    with (
        patch.object(parsing, "clean_json", _resolve_intrinsics),
        patch.object(EventBus, "physical_resource_id", property(attrgetter("name")), create=True),
    ):
        moto_stack = cloudformation_backends[account][region].create_stack(
            name, json.dumps(_adapt_template_for_moto(template)), dict(parameters)
        )
        resource_map = moto_stack.resource_map
        resources = {
            logical_id: _resolve_intrinsics(resource, resource_map)
            for logical_id, resource in template["Resources"].items()
            if "Condition" not in resource or resource_map.lazy_condition_map[resource["Condition"]]
        }
        stack = DeployedStack(
            {key: output.value for key, output in moto_stack.output_map.items()}, resources
        )

    # moto's CloudFormation creates state machines in a backend that cannot execute them.
    for state_machine in stack.find_resources("AWS::StepFunctions::StateMachine").values():
        aws.get_client("stepfunctions", account, region).create_state_machine(
            name=state_machine["StateMachineName"],
            definition=state_machine["DefinitionString"],
            roleArn=state_machine["RoleArn"],
        )
    for logical_id, nested_properties in stack.find_resources(NESTED_STACK_TYPE).items():
        path, parameters = Path(nested_properties["TemplateURL"]), nested_properties["Parameters"]
        nested_stack = deploy_stack(aws, path, f"{name}-{logical_id}", account, region, parameters)
        resources |= {f"{logical_id}/{key}": value for key, value in nested_stack.resources.items()}
    return stack


def _upload_code(aws: FakeAws, account: str, region: str) -> None:
    empty_zip = io.BytesIO()
    zipfile.ZipFile(empty_zip, "w").close()
    s3 = aws.get_client("s3", account, region)
    s3.create_bucket(Bucket=CODE_BUCKET, CreateBucketConfiguration={"LocationConstraint": region})
    s3.put_object(Bucket=CODE_BUCKET, Key=CODE_KEY, Body=empty_zip.getvalue())


def _resolve_intrinsics(value: Any, resource_map: parsing.ResourceMap) -> Any:
    """Resolve the intrinsic functions in `value`, and drop the `AWS::NoValue` list items.

    moto leaves those items in the list as None.
    """
    resolved = _clean_json(value, resource_map)
    if isinstance(resolved, list):
        return [item for item in resolved if item is not None]
    return resolved


def _adapt_template_for_moto(template: dict[str, Any]) -> dict[str, Any]:
    supported_types = parsing.get_model_map().keys() - {NESTED_STACK_TYPE}
    resources = {
        name: copy.deepcopy(resource)
        for name, resource in template["Resources"].items()
        if resource["Type"] in supported_types
    }
    for resource in resources.values():
        properties = resource["Properties"]
        # moto cannot deliver events to a function, so `Deployment` routes them itself.
        properties.pop("Targets", None)
        for policy in properties.get("Policies", []):
            inline_policy = policy["Fn::If"][1] if "Fn::If" in policy else policy
            inline_policy["PolicyDocument"] = {"Fn::ToJsonString": inline_policy["PolicyDocument"]}
    return {**template, "Resources": resources}
