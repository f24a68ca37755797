"""An S3 bucket whose objects are immutable."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from crossboot.clients.aws.session import AwsSession, Service

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

S3: Service[S3Client] = Service("s3")


@dataclass(frozen=True)
class S3Bucket:
    aws: AwsSession
    name: str

    def read_object(self, key: str) -> bytes:
        with self.aws.use_client(S3) as s3:
            return s3.get_object(Bucket=self.name, Key=key)["Body"].read()

    def create_object(self, key: str, body: bytes) -> None:
        """Write `body`, unless `key` already exists."""
        with self.aws.use_client(S3, ignore_error_codes=("PreconditionFailed",)) as s3:
            s3.put_object(Bucket=self.name, Key=key, Body=body, IfNoneMatch="*")
