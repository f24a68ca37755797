import os
from unittest.mock import patch

import pytest

from crossboot.chart import Chart
from crossboot.clients.aws.session import AwsSession
from crossboot.clients.helm.repositories import ChartRepositories
from crossboot.clients.secret_reader import SecretReader
from crossboot.errors import PermanentError, TemporaryError
from crossboot.secrets import SecretRef
from crossboot_sandbox.charts.server import ChartServer
from tests.support.documents import build_crd, create_local_chart_stack

INDEX, OCI = "https://charts.acme.example", "oci://registry.acme.example/charts"


@pytest.fixture(scope="module")
def server():
    with ChartServer() as server, patch.dict(os.environ, server.env):
        yield server


@pytest.fixture
def charts(server):
    server.reset_state()
    return ChartRepositories(None, SecretReader(AwsSession(), local=True))


@pytest.mark.parametrize("repository", [INDEX, OCI])
@pytest.mark.parametrize(
    ("constraint", "expected"), [(None, "6.7.1"), ("6.7", "6.7.1"), ("6.7.0",) * 2]
)
def test_version_constraint_selects_newest_matching_release(
    charts, repository, constraint, expected
):
    assert charts.fetch_archive(Chart("podinfo", repository), constraint).version == expected


def test_prerelease_is_selected_only_by_exact_version(charts):
    crossplane = Chart("crossplane", "https://charts.crossplane.io/stable")
    assert charts.fetch_archive(crossplane, None).version == "2.3.5"
    assert charts.fetch_archive(crossplane, "2.4.0-rc.1").version == "2.4.0-rc.1"


def test_missing_version_is_permanent_error_and_outage_is_temporary(charts, server):
    server.is_unavailable = True
    with pytest.raises(TemporaryError):
        charts.fetch_archive(Chart("podinfo", INDEX), None)
    server.is_unavailable = False
    with pytest.raises(PermanentError, match=r"no version 7\. It has 6\.7\.1"):
        charts.fetch_archive(Chart("podinfo", INDEX), "7")


def test_chart_directory_is_packaged_and_edits_change_fingerprint(charts, tmp_path):
    chart = Chart(
        create_local_chart_stack(tmp_path, "local", [], [build_crd("Widget")], "1.30.0")["spec"][
            "chart"
        ]
    )
    archive, original_fingerprint = charts.fetch_archive(chart, None), charts.get_fingerprint(chart)
    assert (archive.version, list(archive.iter_crds({}))) == ("1.30.0", [build_crd("Widget")])
    (tmp_path / "local" / "values.yaml").write_text("a: 1")
    assert charts.get_fingerprint(chart) != original_fingerprint


@pytest.mark.parametrize("repository", ["https://private.example", "oci://private.example/charts"])
def test_private_repository_requires_credentials(charts, server, repository):
    server.add_chart(repository, server.get_archive("podinfo"), username="me", password="MARKER")
    with pytest.raises((PermanentError, TemporaryError)):
        charts.fetch_archive(Chart("podinfo", repository), "6.7.1")
    credentials = [SecretRef("inline", inline=value) for value in (b"me", b"MARKER\n")]
    assert (
        charts.fetch_archive(Chart("podinfo", repository, None, *credentials), "6.7.1").version
        == "6.7.1"
    )
