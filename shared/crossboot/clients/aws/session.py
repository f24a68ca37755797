"""AWS credentials of one identity, and the boto3 clients that use them."""

import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from crossboot.errors import CrossbootError
from crossboot.reasons import Reason

if TYPE_CHECKING:
    import boto3
    from types_boto3_sts import STSClient

# Credentials must outlive the 15 minutes of an EKS token that they sign.
RENEWAL_MARGIN_SECONDS = 20 * 60

# boto3's sessions are not thread-safe. Its clients are.
_session_lock = threading.RLock()


@dataclass(frozen=True)
class Service[Client]:
    """The name of an AWS service, with the type of its boto3 client as the type parameter."""

    name: str
    read_timeout_seconds: int = 20


STS: Service[STSClient] = Service("sts")


class AwsSession:
    """The default credential chain. boto3 loads slowly, so the first call imports it."""

    def __init__(self, region: str | None = None) -> None:
        self._region = region
        self._boto3_session: boto3.Session | None = None
        self._clients: dict[tuple[str, str | None], Any] = {}

    def resolve_region(self) -> str | None:
        """Return the default region from the constructor, the environment or AWS's config file."""
        # botocore reads only AWS_DEFAULT_REGION, though the AWS CLI prefers AWS_REGION.
        if region := self._region or os.environ.get("AWS_REGION"):
            return region
        with self._translate_errors("AWS configuration", ()), _session_lock:
            return self._get_boto3_session().region_name

    @contextmanager
    def use_client[Client](
        self,
        service: Service[Client],
        region: str | None = None,
        *,
        ignore_error_codes: Collection[str] = (),
    ) -> Iterator[Client]:
        """Yield a client, and convert botocore's exceptions in the block to `CrossbootError`.

        An error whose code is in `ignore_error_codes` ends the block and is not raised.
        """
        with self._translate_errors(service.name, ignore_error_codes):
            yield self._get_client(service, region)

    def _get_client[Client](self, service: Service[Client], region: str | None) -> Client:
        from botocore.config import Config

        credentials = self._get_explicit_credentials()
        with _session_lock:
            if (service.name, region) not in self._clients:
                config = Config(
                    retries={"mode": "standard", "max_attempts": 4},
                    connect_timeout=4,
                    read_timeout=service.read_timeout_seconds,
                    max_pool_connections=16,
                )
                create_client: Any = self._get_boto3_session().client
                self._clients[service.name, region] = create_client(
                    service.name, region or self.resolve_region(), config=config, **credentials
                )
            return cast(Client, self._clients[service.name, region])

    def _get_boto3_session(self) -> boto3.Session:
        import boto3

        if self._boto3_session is None:
            self._boto3_session = boto3.Session()
        return self._boto3_session

    def _get_explicit_credentials(self) -> dict[str, str]:
        return {}

    def _invalidate_credentials(self) -> None:
        """Do nothing: botocore refreshes the default chain's credentials itself."""

    @contextmanager
    def _translate_errors(
        self, service_name: str, ignore_error_codes: Collection[str]
    ) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        from crossboot.clients.aws import errors

        try:
            yield
        except ClientError as client_error:
            if errors.get_error_code(client_error) in ignore_error_codes:
                return
            error: CrossbootError = errors.classify_client_error(service_name, client_error)
            if error.reason is Reason.CREDENTIALS:
                self._invalidate_credentials()
            raise error from None
        except BotoCoreError as sdk_error:
            raise errors.classify_sdk_error(service_name, sdk_error) from None


class AssumedRoleSession(AwsSession):
    def __init__(self, caller: AwsSession, role_arn: str) -> None:
        super().__init__(caller.resolve_region())
        self.role_arn = role_arn
        self._caller = caller
        self._renewal_lock = threading.Lock()
        self._credentials: dict[str, str] = {}
        self._renew_at = 0.0

    def assume_role(self) -> None:
        """Obtain the role's credentials, unless the current ones are still valid."""
        with self._renewal_lock:
            if time.time() < self._renew_at:
                return
            with self._caller.use_client(STS) as sts:
                response = sts.assume_role(RoleArn=self.role_arn, RoleSessionName="crossboot")
            credentials = response["Credentials"]
            self._renew_at = credentials["Expiration"].timestamp() - RENEWAL_MARGIN_SECONDS
            self._credentials = {
                "aws_access_key_id": credentials["AccessKeyId"],
                "aws_secret_access_key": credentials["SecretAccessKey"],
                "aws_session_token": credentials["SessionToken"],
            }
            self._clients = {}

    def _get_boto3_session(self) -> boto3.Session:
        # Shared, so that each service's model is loaded once for all accounts.
        return self._caller._get_boto3_session()

    def _get_explicit_credentials(self) -> dict[str, str]:
        self.assume_role()
        return self._credentials

    def _invalidate_credentials(self) -> None:
        self._renew_at = 0
