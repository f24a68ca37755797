import base64

import pytest

from crossboot_sandbox.cluster.secret_values import build_secret
from tests.support.cluster_objects import (
    apply_object,
    get_condition,
    get_object_status,
    install_chart,
    is_condition_true,
    refresh_object,
)
from tests.support.polling import assert_stays_false, wait_until

pytestmark = pytest.mark.soak

EXTERNAL_SECRETS_API_VERSION = "external-secrets.io/v1"


@pytest.fixture(scope="module")
def cluster(module_sandbox):
    return module_sandbox.create_cluster(eks=False)


def test_external_secret_requires_valid_store_and_remote_value(module_sandbox, cluster):
    install_chart(module_sandbox, cluster, "external-secrets", "default", {"installCRDs": True})
    key = {"name": "keys", "namespace": "default", "key": "id"}
    auth = {"secretRef": {"accessKeyIDSecretRef": key, "secretAccessKeySecretRef": key}}
    provider = {"aws": {"service": "SecretsManager", "region": "us-east-1", "auth": auth}}
    store = apply_object(
        cluster,
        EXTERNAL_SECRETS_API_VERSION,
        "ClusterSecretStore",
        "aws",
        spec={"provider": provider},
    )
    spec = {"secretStoreRef": {"kind": "ClusterSecretStore", "name": "aws"}}
    spec |= {"target": {"name": "synced"}, "dataFrom": [{"extract": {"key": "db"}}]}
    external_secret = apply_object(
        cluster, EXTERNAL_SECRETS_API_VERSION, "ExternalSecret", "db", "default", spec=spec
    )
    wait_until(
        lambda: get_condition(cluster, store, "Ready").get("reason") == "InvalidProviderConfig"
    )
    cluster.api.apply_object(build_secret("default", "keys", {"id": "dummy"}))
    wait_until(lambda: is_condition_true(cluster, store, "Ready"))
    wait_until(
        lambda: (
            get_condition(cluster, external_secret, "Ready").get("reason") == "SecretSyncedError"
        )
    )
    secrets_manager = module_sandbox.aws.get_client("secretsmanager", region="us-east-1")
    secrets_manager.create_secret(Name="db", SecretString='{"user": "app"}')
    wait_until(lambda: is_condition_true(cluster, external_secret, "Ready"))
    assert (
        base64.b64decode(cluster.api.get_object("v1", "Secret", "synced")["data"]["user"]) == b"app"
    )
    cluster.api.delete_object(EXTERNAL_SECRETS_API_VERSION, "ExternalSecret", "db")
    wait_until(lambda: not cluster.api.get_object("v1", "Secret", "synced"))


def test_dynakube_requires_token_secret_with_same_name(module_sandbox, cluster):
    install_chart(module_sandbox, cluster, "dynatrace-operator", "default", {"installCRD": True})
    cluster.api.apply_object(build_secret("default", "dynatrace", {"apiToken": "dummy"}))
    spec = {"apiUrl": "https://acme.example/api"}
    dynakube = apply_object(
        cluster, "dynatrace.com/v1beta6", "DynaKube", "team", "default", spec=spec
    )
    wait_until(lambda: get_object_status(cluster, dynakube).get("phase") == "Error")
    cluster.api.apply_object(build_secret("default", "team", {"apiToken": "dummy"}))
    wait_until(lambda: get_object_status(cluster, dynakube)["phase"] == "Running")


def test_application_finalizer_is_removed_only_while_argo_cd_runs(module_sandbox, cluster):
    def scale_argo_cd(replicas):
        server = ("apps/v1", "Deployment", "argo-cd-argocd-server", "argocd")
        cluster.api.patch_object(*server, {"spec": {"replicas": replicas}})

    install_chart(module_sandbox, cluster, "argo-cd", "argocd")
    metadata = {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}
    fields = {"metadata": metadata, "spec": {"project": "default", "destination": {}}}
    application = apply_object(
        cluster, "argoproj.io/v1alpha1", "Application", "apps", "argocd", **fields
    )
    wait_until(lambda: get_object_status(cluster, application).get("sync") == {"status": "Synced"})
    scale_argo_cd(0)
    wait_until(
        lambda: all(
            pod["status"]["phase"] == "Succeeded"
            for pod in cluster.api.list_objects("v1", "Pod", "argocd")
        )
    )
    cluster.api.delete_object("argoproj.io/v1alpha1", "Application", "apps", "argocd")
    assert_stays_false(lambda: not refresh_object(cluster, application), 0.2)
    scale_argo_cd(1)
    wait_until(lambda: not refresh_object(cluster, application))
