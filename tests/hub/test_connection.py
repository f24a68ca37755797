"""ChildConnector finds a child's kubeconfig on its hub, and treats it as untrusted."""

import base64
import json
import time

import pytest

from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.clients.kubernetes.kubeconfig import load_untrusted_kubeconfig, load_user_kubeconfig
from crossboot.clients.secret_reader import SecretReader
from crossboot.cluster import ClusterInfo
from crossboot.errors import PermanentError, TemporaryError
from crossboot.hub.connection import KUBECONFIG_REFRESH_SECONDS, ChildConnector
from crossboot.hub.hub import Hub
from crossboot.objects import ObjectRef
from crossboot.render.graph import render_graph
from crossboot.secrets import SecretRef
from tests.support.hub import (
    AKS_CLUSTER_KIND,
    CLUSTER_AUTH_KIND,
    EKS_CLUSTER_KIND,
    GKE_CLUSTER_KIND,
    FakeHub,
)

ADDRESS = "127.0.0.1:1"
SERVER = f"https://{ADDRESS}"
GKE_CA = "cluster CA"


def render_kubeconfig(token="t0ken", user=None, **cluster):
    entries = {
        "clusters": [{"name": "child", "cluster": {"server": SERVER} | cluster}],
        "users": [{"name": "child", "user": {"token": token} | (user or {})}],
        "contexts": [{"name": "child", "context": {"cluster": "child", "user": "child"}}],
    }
    return json.dumps({"current-context": "child"} | entries)


@pytest.fixture(scope="module")
def hub(shared_sandbox):
    shared_sandbox.reset_state()
    yield FakeHub(shared_sandbox.create_cluster("hub", eks=False, node_count=0))
    shared_sandbox.delete_clusters()


def create_connection(hub, kind, name, namespace="", google_key=None, clock=time.time):
    graph = render_graph([], ClusterInfo("hub"), is_hub=True)
    hub_client = Hub(KubernetesClient(load_user_kubeconfig(hub.cluster.kubeconfig)), graph)
    ref = ObjectRef(*kind, name, namespace)
    [child] = (child for child in hub_client.list_children() if str(child.ref) == str(ref))
    key = google_key and SecretRef("inline", inline=google_key.encode())
    connector = ChildConnector(hub_client, SecretReader(None, local=False), key, clock)
    return connector.create_connection(child)


@pytest.mark.parametrize(
    ("kubeconfig", "expected_message"),
    [
        (render_kubeconfig(user={"exec": {"command": "true"}}), "sets exec"),
        (render_kubeconfig(user={"auth-provider": {"name": "gcp"}}), "sets auth-provider"),
        (render_kubeconfig(user={"tokenFile": "token"}), "sets tokenFile"),
        (render_kubeconfig(user={"client-key": "key.pem"}), "sets client-key"),
        (render_kubeconfig(user={"client-certificate": "me.pem"}), "sets client-certificate"),
        (render_kubeconfig(user={"as": "admin"}), "sets as"),
        (render_kubeconfig(**{"certificate-authority": "ca.pem"}), "sets certificate-authority"),
        (render_kubeconfig(**{"proxy-url": "http://127.0.0.1:1"}), "sets proxy-url"),
        (render_kubeconfig(**{"insecure-skip-tls-verify": True}), "sets insecure-skip-tls-verify"),
        (render_kubeconfig(**{"tls-server-name": ["a"]}), "tls-server-name"),
        (render_kubeconfig(**{"certificate-authority-data": 7}), "not base64"),
        (render_kubeconfig(server="http://127.0.0.1:1"), "https"),
        (render_kubeconfig(server="https://"), "https"),
        (render_kubeconfig(server="https://["), "https"),
        (render_kubeconfig(server="https://cluster.example@127.0.0.1:1"), "https"),
        (render_kubeconfig(server=f"{SERVER}/?x="), "https"),
        (render_kubeconfig(server=[SERVER]), "https"),
        (render_kubeconfig("one\r\nHost: two"), "one word"),
        (render_kubeconfig("t\u00f6ken\u2603"), "one word"),
        ("[", "not a kubeconfig"),
        ("- 1", "not a kubeconfig"),
        ("", "not a kubeconfig"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_unsafe_or_malformed_kubeconfig_is_rejected(kubeconfig, expected_message):
    with pytest.raises(PermanentError, match=expected_message) as raised:
        load_untrusted_kubeconfig(kubeconfig.encode)
    assert raised.value.reason == "UnsafeKubeconfig"


@pytest.mark.parametrize(
    "server",
    [
        "https://0A1B.gr7.eu-west-1.eks.amazonaws.com",
        "https://a-1.hcp.azmk8s.io:443",
        "https://[::1]/",
    ],
)
def test_server_formats_of_cloud_providers_are_accepted(server):
    assert load_untrusted_kubeconfig(render_kubeconfig(server=server).encode).server == server


def test_token_is_refreshed_unless_the_server_changes(hub):
    hub.add_managed_resource(AKS_CLUSTER_KIND, "renewed", "a", render_kubeconfig("first"))
    now = 0
    connection = create_connection(hub, AKS_CLUSTER_KIND, "renewed", "a", clock=lambda: now)
    assert connection.get_token() == "first"
    for kubeconfig, expected_token in (
        (render_kubeconfig("second"), "second"),
        (render_kubeconfig("third", server="https://127.0.0.1:2"), "first"),
    ):
        hub.apply_secret("a", "renewed", kubeconfig=kubeconfig)
        now += KUBECONFIG_REFRESH_SECONDS
        assert connection.get_token() == expected_token


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        (("eks.aws.crossplane.io/v1beta1", "Cluster"), "kubeconfig"),
        (("eks.aws.upbound.io/v1beta2", "Cluster"), "kubeconfig.json"),
        (("containerservice.azure.upbound.io/v1beta2", "KubernetesCluster"), "kubeconfig"),
        (("container.gcp.upbound.io/v1beta1", "Cluster"), "attribute.kubeconfig"),
    ],
)
def test_cluster_scoped_resource_selects_secret_namespace(hub, kind, key):
    name = kind[0].partition("/")[0]
    hub.apply_secret("secrets", name, **{"kubeconfig": "", key: render_kubeconfig(name)})
    hub.add_managed_resource(
        kind, "legacy", None, writeConnectionSecretToRef={"name": name, "namespace": "secrets"}
    )
    assert create_connection(hub, kind, "legacy").get_token() == name


def test_cluster_auth_matches_only_the_cluster_it_refers_to(hub):
    location = {"region": "eu-west-1"}
    provider_config = {"providerConfigRef": {"name": "primary"}}
    metadata = {"annotations": {"crossplane.io/external-name": "web-1234"}}
    # The connection Secret of the Cluster resource contains no kubeconfig.
    hub.apply_secret("a", "empty", endpoint=SERVER)
    hub.add_managed_resource(
        EKS_CLUSTER_KIND,
        "web",
        "a",
        metadata=metadata,
        forProvider=location,
        writeConnectionSecretToRef={"name": "empty"},
        **provider_config,
    )
    by_name, by_ref = location | {"clusterName": "web-1234"}, {"clusterNameRef": {"name": "web"}}
    for index, (namespace, fields, spec) in enumerate(
        [
            ("b", by_name, provider_config),
            ("b", {"clusterNameRef": {"name": "web", "namespace": "a"}}, provider_config),
            ("a", {"clusterNameRef": {"name": "web", "namespace": "b"}}, provider_config),
            ("a", {"clusterNameRef": {"name": "web-2"}}, provider_config),
            ("a", by_ref | {"clusterName": "filled-earlier"}, provider_config),
            ("a", location | {"clusterName": "web"}, provider_config),
            ("a", by_name | {"region": "us-east-1"}, provider_config),
            ("a", by_name, {"providerConfigRef": {"name": "other"}}),
            ("a", location, provider_config),
        ]
    ):
        hub.add_managed_resource(
            CLUSTER_AUTH_KIND,
            f"other-{index}",
            namespace,
            render_kubeconfig("unexpected"),
            forProvider=fields,
            **spec,
        )
    with pytest.raises(TemporaryError, match="is not in Secret/a/empty"):
        create_connection(hub, EKS_CLUSTER_KIND, "web", "a")

    for fields in (by_name, by_ref):
        hub.add_managed_resource(
            CLUSTER_AUTH_KIND,
            "web",
            "a",
            render_kubeconfig("expected"),
            forProvider=fields,
            **provider_config,
        )
        assert create_connection(hub, EKS_CLUSTER_KIND, "web", "a").get_token() == "expected"


def test_cluster_scoped_cluster_auth_selects_secret_namespace(hub):
    cluster, auth = (("eks.aws.upbound.io/v1beta2", kind) for kind in ("Cluster", "ClusterAuth"))
    hub.apply_secret("secrets", "auth", kubeconfig=render_kubeconfig("expected"))
    hub.add_managed_resource(cluster, "db", None)
    target = {"name": "auth", "namespace": "secrets"}
    hub.add_managed_resource(
        auth, "db", None, forProvider={"clusterName": "db"}, writeConnectionSecretToRef=target
    )
    assert create_connection(hub, cluster, "db").get_token() == "expected"


def add_gke_resource(hub, name, kubeconfig=None, at_provider=None, **parameters):
    parameters = {"location": "us-east1"} | parameters
    kubeconfig = kubeconfig or render_kubeconfig("")
    hub.add_managed_resource(
        GKE_CLUSTER_KIND, name, "a", kubeconfig, at_provider, forProvider=parameters
    )


def add_gke_cluster(sandbox, name, endpoint=ADDRESS, project="sandbox"):
    sandbox.google.gke.add_cluster(project, "us-east1", name, endpoint, GKE_CA)


def test_gke_child_gets_google_token_and_requires_key(hub, shared_sandbox):
    add_gke_cluster(shared_sandbox, "gke")
    add_gke_resource(hub, "gke")
    connection = create_connection(hub, GKE_CLUSTER_KIND, "gke", "a", shared_sandbox.google_key)
    assert shared_sandbox.google.authenticate_token(connection.get_token())
    with pytest.raises(PermanentError, match="googleServiceAccountKey"):
        create_connection(hub, GKE_CLUSTER_KIND, "gke", "a")


def test_child_outside_gke_gets_no_google_token(hub, shared_sandbox):
    hub.add_managed_resource(
        AKS_CLUSTER_KIND, "not-gke", "a", render_kubeconfig(""), {"endpoint": ADDRESS}
    )
    connection = create_connection(hub, AKS_CLUSTER_KIND, "not-gke", "a", shared_sandbox.google_key)
    assert connection.get_token() == ""


@pytest.mark.parametrize("at_provider", [{"endpoint": ADDRESS}, {"endpoint": "127.0.0.1:2"}, {}])
def test_server_that_gke_does_not_report_is_rejected_whatever_the_status(
    hub, shared_sandbox, at_provider
):
    add_gke_cluster(shared_sandbox, "redirected", "127.0.0.1:2")
    add_gke_resource(hub, "redirected", at_provider=at_provider)
    with pytest.raises(PermanentError, match="not the endpoint") as raised:
        create_connection(hub, GKE_CLUSTER_KIND, "redirected", "a", shared_sandbox.google_key)
    assert raised.value.reason == "UnsafeKubeconfig"


def test_gke_connection_ignores_tls_settings_of_kubeconfig(hub, shared_sandbox):
    add_gke_cluster(shared_sandbox, "tls")
    tenant_ca = base64.b64encode(b"tenant CA").decode()
    tls_settings = {"certificate-authority-data": tenant_ca, "tls-server-name": "tenant.example"}
    add_gke_resource(hub, "tls", render_kubeconfig("", **tls_settings))
    connection = create_connection(hub, GKE_CLUSTER_KIND, "tls", "a", shared_sandbox.google_key)
    assert (connection.authority, connection.server_name) == (GKE_CA, None)


def test_gke_project_comes_from_spec_or_status(hub, shared_sandbox):
    for name in ("in-spec", "in-status"):
        add_gke_cluster(shared_sandbox, name, project="other-project")
    add_gke_resource(hub, "in-spec", project="other-project")
    add_gke_resource(hub, "in-status", at_provider={"project": "other-project"})
    for name in ("in-spec", "in-status"):
        connection = create_connection(hub, GKE_CLUSTER_KIND, name, "a", shared_sandbox.google_key)
        assert connection.authority == GKE_CA
