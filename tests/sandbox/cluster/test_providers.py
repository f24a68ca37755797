import base64
import json
from datetime import datetime

import pytest
from google.auth.transport.urllib3 import Request
from google.oauth2.service_account import Credentials
from kubernetes import client, config
from urllib3 import PoolManager

from crossboot_sandbox.cluster.secret_values import build_secret
from tests.support.cluster_objects import (
    PACKAGE_API_VERSION,
    apply_object,
    apply_provider,
    get_object_status,
    has_condition_message,
    install_crossplane,
    is_condition_true,
    refresh_object,
)
from tests.support.polling import assert_stays_false, wait_until

POLICIES_WITHOUT_DELETE = ["Observe", "Create", "Update", "LateInitialize"]
REGION = {"region": "us-east-1"}
SCOPES = [
    f"https://www.googleapis.com/auth/{scope}" for scope in ("cloud-platform", "userinfo.email")
]


pytestmark = pytest.mark.soak


@pytest.fixture(scope="module")
def hub(module_sandbox):
    cluster = module_sandbox.create_cluster("hub", eks=False)
    install_crossplane(module_sandbox, cluster)
    cluster.api.apply_object(build_secret("default", "keys", {"credentials": "dummy"}))
    for name in ("aws-eks", "aws-s3", "azure-containerservice", "gcp-container"):
        apply_provider(cluster, name, f"provider-{name}:v2.6.0")
    for cloud, spec in {"aws": {}, "azure": {}, "gcp": {"projectID": "sandbox"}}.items():
        apply_provider_config(cluster, cloud, "ClusterProviderConfig", "default", None, **spec)
    return cluster


def apply_provider_config(hub, cloud, kind, name, namespace, **spec):
    reference = {"namespace": "default", "name": "keys", "key": "credentials"}
    spec["credentials"] = {"source": "Secret", "secretRef": reference}
    return apply_object(hub, f"{cloud}.m.upbound.io/v1beta1", kind, name, namespace, spec=spec)


def apply_managed_resource(hub, group, kind, name, for_provider, namespace="default", **spec):
    spec = {"forProvider": for_provider, **spec}
    return apply_object(hub, f"{group}.m.upbound.io/v1beta1", kind, name, namespace, spec=spec)


def delete_object(hub, resource):
    metadata = resource["metadata"]
    hub.api.delete_object(
        resource["apiVersion"], resource["kind"], metadata["name"], metadata["namespace"]
    )


def wait_for_kubeconfig(hub, secret_name):
    secret = wait_until(lambda: hub.api.get_object("v1", "Secret", secret_name, "default"))
    return json.loads(base64.b64decode(secret["data"]["kubeconfig"]))


def list_nodes(kubeconfig):
    with config.new_client_from_config_dict(kubeconfig) as api_client:
        return client.CoreV1Api(api_client).list_node().items


def test_resource_requires_config_and_same_namespace_secret_and_blocks_config_deletion(hub):
    reference = {"kind": "ProviderConfig", "name": "team"}
    bucket = apply_managed_resource(
        hub, "s3.aws", "Bucket", "a", REGION, "kube-public", providerConfigRef=reference
    )
    wait_until(
        lambda: has_condition_message(hub, bucket, "Synced", "cannot get referenced ProviderConfig")
    )
    team_config = apply_provider_config(hub, "aws", "ProviderConfig", "team", "kube-public")
    wait_until(lambda: has_condition_message(hub, bucket, "Synced", 'Secret "keys" not found'))
    hub.api.apply_object(build_secret("kube-public", "keys", {"credentials": "dummy"}))
    wait_until(
        lambda: (
            is_condition_true(hub, bucket, "Ready")
            and get_object_status(hub, team_config).get("users") == 1
        )
    )
    wait_until(lambda: refresh_object(hub, team_config)["metadata"].get("finalizers"))
    delete_object(hub, team_config)
    assert_stays_false(lambda: not refresh_object(hub, team_config), 0.2)
    delete_object(hub, bucket)
    wait_until(lambda: not refresh_object(hub, team_config))


@pytest.mark.parametrize(
    ("policies", "is_retained"), [(["*"], False), (POLICIES_WITHOUT_DELETE, True)]
)
def test_external_resource_is_deleted_only_with_delete_policy(
    module_sandbox, hub, policies, is_retained
):
    bucket = apply_managed_resource(
        hub, "s3.aws", "Bucket", "b", REGION, managementPolicies=policies
    )
    wait_until(lambda: is_condition_true(hub, bucket, "Ready"))
    delete_object(hub, bucket)
    wait_until(lambda: not refresh_object(hub, bucket))
    assert (("s3.aws.Bucket", "b") in module_sandbox.cloud.resources) == is_retained


def test_eks_resources_create_cluster_in_dependency_order_and_delete_it(module_sandbox, hub):
    cluster_reference = REGION | {"clusterNameRef": {"name": "child"}}
    connection_secret = {"writeConnectionSecretToRef": {"name": "child"}}
    auth = apply_managed_resource(
        hub, "eks.aws", "ClusterAuth", "child", cluster_reference, **connection_secret
    )
    wait_until(lambda: has_condition_message(hub, auth, "Synced", "cannot resolve references"))
    cluster = apply_managed_resource(hub, "eks.aws", "Cluster", "child", REGION | {"vpcConfig": {}})
    assert list_nodes(wait_for_kubeconfig(hub, "child")) == []
    size = {"scalingConfig": {"minSize": 1, "maxSize": 1, "desiredSize": 1}}
    apply_managed_resource(hub, "eks.aws", "NodeGroup", "child", cluster_reference | size)
    wait_until(lambda: list_nodes(wait_for_kubeconfig(hub, "child")))
    eks = module_sandbox.aws.get_client("eks", region="us-east-1")
    description, status = (
        eks.describe_cluster(name="child")["cluster"],
        get_object_status(hub, cluster),
    )
    assert description["accessConfig"] == {"authenticationMode": "CONFIG_MAP"}
    assert status["atProvider"]["arn"] == description["arn"]
    created_at = datetime.fromisoformat(status["atProvider"]["createdAt"])
    assert created_at == description["createdAt"].replace(microsecond=0)
    delete_object(hub, auth)
    delete_object(hub, cluster)
    wait_until(
        lambda: not refresh_object(hub, cluster) and not hub.api.get_object("v1", "Secret", "child")
    )
    assert eks.list_clusters()["clusters"] == [] and module_sandbox.clusters == [hub]


def test_aks_connection_secret_contains_client_certificate(hub):
    for_provider = {"location": "eastus", "defaultNodePool": {"name": "default"}}
    connection_secret = {"writeConnectionSecretToRef": {"name": "aks"}}
    apply_managed_resource(
        hub, "containerservice.azure", "KubernetesCluster", "aks", for_provider, **connection_secret
    )
    kubeconfig = wait_for_kubeconfig(hub, "aks")
    assert "token" not in kubeconfig["users"][0]["user"]
    assert list_nodes(kubeconfig)


def test_gke_requires_google_token_and_has_deletion_protection_by_default(module_sandbox, hub):
    connection_secret = {"writeConnectionSecretToRef": {"name": "gke"}}
    cluster = apply_managed_resource(
        hub, "container.gcp", "Cluster", "gke", {"location": "us-east1"}, **connection_secret
    )
    kubeconfig = wait_for_kubeconfig(hub, "gke")
    with pytest.raises(client.ApiException, match="403"):
        list_nodes(kubeconfig)
    credentials = Credentials.from_service_account_info(
        json.loads(module_sandbox.google_key), scopes=SCOPES
    )
    credentials.refresh(Request(PoolManager()))
    kubeconfig["users"][0]["user"]["token"] = credentials.token
    assert list_nodes(kubeconfig)
    delete_object(hub, cluster)
    wait_until(lambda: has_condition_message(hub, cluster, "Synced", "deletion protection"))
    assert module_sandbox.get_cluster("gke")


def test_finalizer_blocks_resource_deletion_after_provider_is_deleted(module_sandbox, hub):
    apply_provider(hub, "storage", "provider-gcp-storage:v2.6.0")
    bucket = apply_managed_resource(hub, "storage.gcp", "Bucket", "orphaned", {})
    wait_until(lambda: is_condition_true(hub, bucket, "Ready"))
    hub.api.delete_object(PACKAGE_API_VERSION, "Provider", "storage")
    wait_until(lambda: "deletionTimestamp" in refresh_object(hub, bucket)["metadata"])
    assert_stays_false(lambda: not refresh_object(hub, bucket), 0.2)
    assert ("storage.gcp.Bucket", "orphaned") in module_sandbox.cloud.resources
