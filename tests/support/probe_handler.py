"""A Lambda handler that replaces all three functions, to test the sandbox's runtimes."""

import importlib
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import boto3
from aws_lambda_powertools import Logger

logger = Logger()


@logger.inject_lambda_context
def handler(event, context, _installation=None):
    logger.info("called")
    if event.get("fail"):
        raise LookupError("requested failure")
    if event.get("import"):
        return [importlib.import_module(module).__file__ for module in event["import"]]
    if event.get("inspect"):
        return inspect_context(context)
    if context.function_name == "crossboot-sweep":
        return publish_event("Scan Requested")
    if context.function_name == "crossboot-discover":
        return start_execution()
    if event["run"] == 1:
        return event | {"run": 2, "done": False, "wait": 1}
    publish_event("Cluster Ready")
    return event | {"done": True, "wait": 0}


def inspect_context(context):
    with ThreadPoolExecutor() as pool:
        caller = pool.submit(lambda: boto3.client("sts").get_caller_identity()).result()
    return {
        "caller": caller["Arn"],
        "seconds": context.get_remaining_time_in_millis() / 1000,
        "environment": dict(os.environ),
        "python": sys.version_info[:2],
        "boto3": boto3.__file__,
        "user": os.geteuid(),
        "writable": [os.access(path, os.W_OK) for path in (__file__, tempfile.gettempdir())],
    }


def start_execution():
    boto3.client("stepfunctions").start_execution(
        stateMachineArn=os.environ["CROSSBOOT_STATE_MACHINE"],
        input=json.dumps({"key": "demo", "run": 1}),
    )


def publish_event(detail_type):
    entry = {"Source": "crossboot", "DetailType": detail_type, "Detail": "{}"}
    entry["EventBusName"] = os.environ["CROSSBOOT_BUS"]
    boto3.client("events").put_events(Entries=[entry])
