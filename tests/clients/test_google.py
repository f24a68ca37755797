"""GoogleClient accepts only service account keys, and reads GKE's endpoint and CA."""

import json

import pytest

from crossboot.clients.google import GoogleClient
from crossboot.errors import PermanentError


@pytest.fixture
def client(shared_sandbox):
    return GoogleClient(shared_sandbox.google_key.encode())


@pytest.mark.parametrize(
    "change",
    [
        {"type": "external_account"},
        {"token_uri": "https://tokens.example/token"},
        {"token_uri": 7},
        {"private_key": "none"},
        {"universe_domain": "tokens.example"},
    ],
)
def test_key_must_be_service_account_key_with_google_token_uri(shared_sandbox, change):
    key = json.loads(shared_sandbox.google_key) | change
    with pytest.raises(PermanentError, match="not a service account key"):
        GoogleClient(json.dumps(key).encode())


def test_cluster_unknown_to_gke_is_rejected(client):
    with pytest.raises(PermanentError, match="clusters/absent") as raised:
        client.create_gke_connection(None, "us-east1", "absent")
    assert raised.value.reason == "NoSuchCluster"


def test_project_without_permission_names_required_role(shared_sandbox, client):
    shared_sandbox.google.gke.denied_projects.add("denied")
    with pytest.raises(PermanentError, match=r"roles/container\.admin") as raised:
        client.create_gke_connection("denied", "us-east1", "web")
    assert raised.value.reason == "Forbidden"


@pytest.mark.parametrize(
    ("project", "location", "name"),
    [
        ("..", "us-east1", "web"),
        (None, "", "web"),
        (None, "a/b", "web"),
        (None, "us-east1", "web?x"),
        (None, "us-east1", "web:setMasterAuth"),
    ],
)
def test_invalid_path_segment_is_rejected(client, project, location, name):
    with pytest.raises(PermanentError, match="not a valid GKE cluster name"):
        client.create_gke_connection(project, location, name)


def test_private_endpoint_is_accepted_only_in_project_of_key(shared_sandbox, client):
    for project in ("sandbox", "tenant"):
        shared_sandbox.google.gke.add_cluster(project, "us-east1", "private", "10.0.0.2", "CA")
    assert client.create_gke_connection(None, "us-east1", "private").server == "https://10.0.0.2"
    with pytest.raises(PermanentError, match="private address"):
        client.create_gke_connection("tenant", "us-east1", "private")


def test_dns_endpoint_uses_system_trust_store(shared_sandbox, client):
    endpoint = "gke-0a1b.us-east1.gke.goog"
    shared_sandbox.google.gke.add_cluster("tenant", "us-east1", "dns", endpoint, "CA")
    connection = client.create_gke_connection("tenant", "us-east1", "dns")
    assert (connection.server, connection.authority) == (f"https://{endpoint}", "")
