"""Find the APIs that a chart tests for with `.Capabilities`, and whether they are served."""

import json
import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from crossboot.errors import AggregatedApiError
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.clients.helm.archive import ChartArchive
    from crossboot.clients.kubernetes.client import KubernetesClient

# The second form is the helper of Bitnami's library chart.
TEST_PATTERN = re.compile(rb"\.APIVersions|apiVersions\.has")
COMPUTED_TEST_PATTERN = re.compile(rb'\.APIVersions\.Has\s+[^"`\s]')
API = rb"[a-z0-9][a-z0-9.-]*/v[0-9]+(?:(?:alpha|beta)[0-9]+)?(?:/[A-Z]\w*)?"
QUOTED_API_PATTERN = re.compile(rb'["`](' + API + rb')["`]')
VALUE_API_PATTERN = re.compile(rb"""(?m): ["']?(""" + API + rb""")(?:["']|$)""")


def list_tested_apis(archive: ChartArchive, values: Json) -> set[str]:
    """Return each `GROUP/VERSION[/KIND]` that the chart may test for.

    A template cannot be traced, so these are the ones that it quotes or, if it computes the
    argument, that a value names.
    """
    files = list(archive.iter_files())
    templates = [data for name, data in files if "templates/" in name and TEST_PATTERN.search(data)]
    apis = {api for data in templates for api in QUOTED_API_PATTERN.findall(data)}
    if any(map(COMPUTED_TEST_PATTERN.search, templates)):
        default_values = [data for name, data in files if name.endswith("values.yaml")]
        for data in (*default_values, json.dumps(values).encode()):
            apis.update(VALUE_API_PATTERN.findall(data))
    return {api.decode() for api in apis}


def filter_served_apis(kubernetes: KubernetesClient, apis: Collection[str]) -> set[str]:
    if not apis:
        return set()
    api_versions = kubernetes.list_api_versions()

    def is_served(api: str) -> bool:
        api_version, _, kind = api.rpartition("/")
        try:
            return api in api_versions or (
                api_version in api_versions and bool(kubernetes.find_resource(api_version, kind))
            )
        except AggregatedApiError:
            return False

    return set(filter(is_served, apis))
