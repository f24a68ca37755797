"""Secret values from Secrets Manager and Parameter Store, and ECR's registry credentials."""

import base64
from typing import TYPE_CHECKING

from crossboot.clients.aws.session import AwsSession, Service

if TYPE_CHECKING:
    from types_boto3_ecr import ECRClient
    from types_boto3_secretsmanager import SecretsManagerClient
    from types_boto3_ssm import SSMClient

ECR: Service[ECRClient] = Service("ecr")
SECRETS_MANAGER: Service[SecretsManagerClient] = Service("secretsmanager")
SSM: Service[SSMClient] = Service("ssm")
NOT_FOUND_CODES = ("ResourceNotFoundException", "ParameterNotFound")


def read_secret(aws: AwsSession, secret_id: str) -> bytes:
    """Return the value of a Secrets Manager secret, which is empty if the secret does not exist."""
    region = _get_arn_region(secret_id)
    with aws.use_client(SECRETS_MANAGER, region, ignore_error_codes=NOT_FOUND_CODES) as client:
        response = client.get_secret_value(SecretId=secret_id)
        return response.get("SecretBinary") or response.get("SecretString", "").encode()
    return b""


def read_parameter(aws: AwsSession, name: str) -> bytes:
    """Return the decrypted value of an SSM parameter, which is empty if it does not exist."""
    with aws.use_client(SSM, _get_arn_region(name), ignore_error_codes=NOT_FOUND_CODES) as ssm:
        parameter = ssm.get_parameter(Name=name, WithDecryption=True)["Parameter"]
        return parameter.get("Value", "").encode()
    return b""


def fetch_ecr_credentials(aws: AwsSession, region: str) -> bytes:
    """Return `username:password` for the ECR registries in `region`."""
    with aws.use_client(ECR, region) as ecr:
        authorization = ecr.get_authorization_token()["authorizationData"][0]
    return base64.b64decode(authorization["authorizationToken"])


def _get_arn_region(name: str) -> str | None:
    return name.split(":")[3] if name.startswith("arn:") and name.count(":") > 4 else None
