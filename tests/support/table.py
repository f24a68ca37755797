"""Read and write a deployment's table items without crossboot's serializer."""

import json


def put_raw_item(fleet, partition, key, body, format_version=1):
    """Store `body` at version 7, as a binary attribute if it is `bytes`."""
    item = {
        "pk": {"S": partition},
        "sk": {"S": key},
        "body": {"B": body} if isinstance(body, bytes) else {"S": body},
        "version": {"N": "7"},
        "format": {"N": str(format_version)},
    }
    table_name = fleet.deployment.outputs["Table"]
    fleet.sandbox.aws.get_client("dynamodb").put_item(TableName=table_name, Item=item)


def read_raw_item(fleet, partition, key):
    return fleet.sandbox.aws.get_client("dynamodb").get_item(
        TableName=fleet.deployment.outputs["Table"], Key={"pk": {"S": partition}, "sk": {"S": key}}
    )["Item"]


def read_raw_body(fleet, partition, key):
    """Return the parsed body of an item that is small enough to be stored uncompressed."""
    return json.loads(read_raw_item(fleet, partition, key)["body"]["S"])
