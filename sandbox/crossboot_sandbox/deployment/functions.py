"""Describes the configuration needed to run a deployed Lambda function."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LambdaFunction:
    logical_id: str
    name: str
    arn: str
    handler: str
    timeout_seconds: int
    memory_mb: int
    max_retries: int
    environment: dict[str, str]
    # The execution role's credentials, as environment variables.
    credentials: dict[str, str]
