"""What a function builds once, from its environment.

Each handler takes an optional `installation`, with which a caller replaces the default one.
"""

import os
from collections.abc import Mapping
from functools import cache

from aws_lambda_powertools import Logger

from crossboot.clients.aws.session import AwsSession
from crossboot.fleet.store.installation import Installation, ResourceNames, RuntimeOptions

# The library's loggers are children of this one, so their lines have the request id too.
logger = Logger(service="crossboot")


def create_installation(
    environment: Mapping[str, str], options: RuntimeOptions | None = None
) -> Installation:
    names = ResourceNames(
        table=environment["CROSSBOOT_TABLE"],
        bucket=environment["CROSSBOOT_BUCKET"],
        state_machine_arn=environment["CROSSBOOT_STATE_MACHINE"],
        bus=environment["CROSSBOOT_BUS"],
    )
    return Installation(AwsSession(), names, options)


@cache
def get_default_installation() -> Installation:
    return create_installation(os.environ)
