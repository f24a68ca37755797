"""The outputs of a CloudFormation stack."""

from typing import TYPE_CHECKING

from crossboot.clients.aws.session import AwsSession, Service

if TYPE_CHECKING:
    from types_boto3_cloudformation import CloudFormationClient

CLOUDFORMATION: Service[CloudFormationClient] = Service("cloudformation")
# The operator policy names one stack, so a request for any other name is denied.
NOT_FOUND_CODES = ("ValidationError", "AccessDenied")


def get_stack_outputs(aws: AwsSession, stack_name: str) -> dict[str, str]:
    """Return the outputs by key, which are empty if the stack is missing or not readable."""
    with aws.use_client(CLOUDFORMATION, ignore_error_codes=NOT_FOUND_CODES) as cloudformation:
        stack = cloudformation.describe_stacks(StackName=stack_name)["Stacks"][0]
        return {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", ())}
    return {}
