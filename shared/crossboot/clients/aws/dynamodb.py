"""A DynamoDB table of versioned documents. Every write is conditional on the version read."""

import gzip
from dataclasses import dataclass
from typing import TYPE_CHECKING

from crossboot.clients.aws.session import AwsSession, Service

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_dynamodb.type_defs import AttributeValueTypeDef

DYNAMODB: Service[DynamoDBClient] = Service("dynamodb")
# A body of this size or more is stored compressed, as a binary attribute.
COMPRESSION_THRESHOLD_BYTES = 4000

type Attributes = dict[str, AttributeValueTypeDef]


@dataclass(frozen=True)
class TableItem:
    """An item as DynamoDB returned it. Its attributes are parsed on access, which may fail."""

    attributes: Attributes

    @property
    def key(self) -> str:
        return self.attributes["sk"]["S"]

    @property
    def version(self) -> int:
        return int(self.attributes["version"]["N"])

    @property
    def format(self) -> int:
        return int(self.attributes["format"]["N"])

    def decode_body(self) -> bytes:
        body = self.attributes["body"]
        return body["S"].encode() if "S" in body else gzip.decompress(body["B"])


class DynamoDbTable:
    def __init__(self, aws: AwsSession, table_name: str) -> None:
        self._aws, self._table_name = aws, table_name

    def get_item(self, partition: str, key: str) -> TableItem | None:
        with self._aws.use_client(DYNAMODB) as dynamodb:
            response = dynamodb.get_item(
                TableName=self._table_name, Key=_build_key(partition, key), ConsistentRead=True
            )
        return TableItem(response["Item"]) if "Item" in response else None

    def list_items(self, partition: str, key_prefix: str = "") -> list[TableItem]:
        condition = "pk = :pk"
        values: Attributes = {":pk": {"S": partition}}
        if key_prefix:
            condition += " AND begins_with(sk, :sk)"
            values[":sk"] = {"S": key_prefix}
        with self._aws.use_client(DYNAMODB) as dynamodb:
            pages = dynamodb.get_paginator("query").paginate(
                TableName=self._table_name,
                KeyConditionExpression=condition,
                ExpressionAttributeValues=values,
                ConsistentRead=True,
            )
            return [TableItem(item) for page in pages for item in page["Items"]]

    def put_item(
        self,
        partition: str,
        key: str,
        body: bytes,
        *,
        format_version: int,
        expected_version: int,
        expires_at: int | None,
    ) -> bool:
        """Write version `expected_version + 1`. Return False if the item has another version.

        An `expected_version` of 0 requires that the item does not exist.
        """
        is_small = len(body) < COMPRESSION_THRESHOLD_BYTES
        item = _build_key(partition, key)
        item["version"] = {"N": str(expected_version + 1)}
        item["format"] = {"N": str(format_version)}
        item["body"] = {"S": body.decode()} if is_small else {"B": gzip.compress(body)}
        if expires_at is not None:
            item["expires"] = {"N": str(expires_at)}
        conflict_codes = ("ConditionalCheckFailedException",)
        with self._aws.use_client(DYNAMODB, ignore_error_codes=conflict_codes) as dynamodb:
            if expected_version:
                dynamodb.put_item(
                    TableName=self._table_name,
                    Item=item,
                    ConditionExpression="version = :read",
                    ExpressionAttributeValues={":read": {"N": str(expected_version)}},
                )
            else:
                dynamodb.put_item(
                    TableName=self._table_name,
                    Item=item,
                    ConditionExpression="attribute_not_exists(pk)",
                )
            return True
        return False


def _build_key(partition: str, key: str) -> Attributes:
    return {"pk": {"S": partition}, "sk": {"S": key}}
