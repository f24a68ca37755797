"""Maps dummy access keys to IAM identities, and builds the STS results that describe them."""

import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from moto.utilities.utils import get_partition

HOME_ACCOUNT = "111122223333"
HOME_REGION = "eu-west-1"


def build_operator_arn(region: str = HOME_REGION) -> str:
    return f"arn:{get_partition(region)}:iam::{HOME_ACCOUNT}:user/operator"


@dataclass
class Identity:
    """Holds dummy credentials. `arn` is their IAM user or role, including its path."""

    arn: str
    session_name: str | None = None
    expires_at: float = float("inf")
    is_recorded: bool = True
    access_key_id: str = field(
        default_factory=lambda: "SANDBOX" + secrets.token_hex(7).upper()[:13]
    )
    secret_access_key: str = field(default_factory=lambda: secrets.token_hex(20))
    session_token: str | None = None

    @property
    def account(self) -> str:
        return self.arn.split(":")[4]

    @property
    def is_expired(self) -> bool:
        return time.time() >= self.expires_at

    @property
    def caller_arn(self) -> str:
        """Return the ARN that STS reports. An assumed-role ARN omits the role's path."""
        if self.session_name is None:
            return self.arn
        partition, role = self.arn.split(":")[1], self.arn.rpartition("/")[2]
        return f"arn:{partition}:sts::{self.account}:assumed-role/{role}/{self.session_name}"

    @property
    def env(self) -> dict[str, str]:
        variables = {
            "AWS_ACCESS_KEY_ID": self.access_key_id,
            "AWS_SECRET_ACCESS_KEY": self.secret_access_key,
        }
        return variables | ({"AWS_SESSION_TOKEN": self.session_token} if self.session_token else {})

    def to_caller_identity_result(self) -> dict[str, Any]:
        return {"UserId": self.access_key_id, "Account": self.account, "Arn": self.caller_arn}

    def to_assume_role_result(self) -> dict[str, Any]:
        return {
            "Credentials": {
                "AccessKeyId": self.access_key_id,
                "SecretAccessKey": self.secret_access_key,
                "SessionToken": self.session_token,
                "Expiration": datetime.fromtimestamp(self.expires_at, UTC).isoformat(),
            },
            "AssumedRoleUser": {
                "AssumedRoleId": f"{self.access_key_id}:{self.session_name}",
                "Arn": self.caller_arn,
            },
        }


class IdentityStore(dict[str, Identity]):
    """Maps access key IDs to identities."""

    def add_identity(self, identity: Identity) -> Identity:
        self[identity.access_key_id] = identity
        return identity

    def start_session(
        self, role_arn: str, name: str, duration_seconds: float = float("inf")
    ) -> Identity:
        token = secrets.token_urlsafe(48)
        return self.add_identity(
            Identity(role_arn, name, time.time() + duration_seconds, session_token=token)
        )
