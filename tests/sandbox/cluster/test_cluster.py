import json
import socket
import ssl
from urllib.parse import urlsplit

import pytest

from crossboot_sandbox.cluster.api import ApiClient, ApiError
from tests.support.cluster_objects import (
    apply_object,
    apply_pod,
    get_condition,
    get_object_status,
    install_chart,
    is_condition_true,
    refresh_object,
)
from tests.support.eks_access import (
    CLUSTER_ADMIN_POLICY,
    LONG_DELAY_SECONDS,
    build_eks_token,
    create_role,
)
from tests.support.polling import assert_stays_false, wait_until

NODE_POOL_KIND = ("karpenter.sh/v1", "NodePool")
AUTO_MODE_NODE_CLASS = {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}
TAINT = {"key": "crossplane", "value": "true", "effect": "NoSchedule"}


@pytest.fixture(scope="module")
def auto_cluster(module_sandbox):
    cluster = module_sandbox.create_cluster("prod")
    assert cluster.api.list_objects("v1", "Node") == []
    return cluster


@pytest.fixture(scope="module")
def fargate_cluster(module_sandbox):
    return module_sandbox.create_cluster(
        "serverless", compute="fargate", fargate_namespaces=["def*"]
    )


def is_pod_running(cluster, pod):
    return get_object_status(cluster, pod)["phase"] == "Running" and is_condition_true(
        cluster, pod, "Ready"
    )


def apply_node_pool(cluster, name, node_class, requirements=()):
    spec = {"nodeClassRef": node_class, "requirements": requirements, "taints": [TAINT]}
    template = {"metadata": {"labels": {"workload": name}}, "spec": spec}
    return apply_object(cluster, *NODE_POOL_KIND, name, spec={"template": template})


def apply_pod_for_pool(cluster, name):
    return apply_pod(cluster, name, nodeSelector={"workload": name}, tolerations=[TAINT])


def test_pod_runs_on_provisioned_node_after_delay_and_can_be_deleted(auto_cluster, delays):
    delays.pod = LONG_DELAY_SECONDS
    pod = apply_pod(auto_cluster, "slow")
    wait_until(lambda: get_object_status(auto_cluster, pod).get("containerStatuses"))
    assert not is_pod_running(auto_cluster, pod)
    delays.pod = 0
    wait_until(lambda: is_pod_running(auto_cluster, pod))
    auto_cluster.api.delete_object("v1", "Pod", "slow")
    wait_until(lambda: not refresh_object(auto_cluster, pod))


def test_unpullable_image_backs_off_until_it_can_be_pulled(auto_cluster):
    auto_cluster.unpullable_images.add("broken")
    pod = apply_pod(auto_cluster, "broken", image="ghcr.io/acme/broken:1")
    (container,) = wait_until(lambda: get_object_status(auto_cluster, pod).get("containerStatuses"))
    assert container["state"]["waiting"]["reason"] == "ImagePullBackOff"
    auto_cluster.unpullable_images.clear()
    wait_until(lambda: is_pod_running(auto_cluster, pod))


def test_volume_claim_is_bound_and_its_pod_runs(auto_cluster):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = apply_object(auto_cluster, "v1", "PersistentVolumeClaim", "data", "default", spec=spec)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    pod = apply_pod(auto_cluster, "stateful", volumes=volumes)
    wait_until(
        lambda: (
            is_pod_running(auto_cluster, pod)
            and get_object_status(auto_cluster, claim)["phase"] == "Bound"
        )
    )


def test_job_completes(auto_cluster):
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}
    job = apply_object(
        auto_cluster, "batch/v1", "Job", "once", "default", spec={"template": template}
    )
    wait_until(lambda: is_condition_true(auto_cluster, job, "Complete"))


def test_pod_with_node_selector_runs_only_while_matching_node_pool_is_ready(auto_cluster):
    pod = apply_pod_for_pool(auto_cluster, "placed")
    pool = apply_node_pool(auto_cluster, "placed", AUTO_MODE_NODE_CLASS | {"name": "hops-default"})
    wait_until(
        lambda: (
            get_condition(auto_cluster, pool, "NodeClassReady").get("reason") == "NodeClassNotFound"
        )
    )
    assert not is_condition_true(auto_cluster, pool, "Ready") and not is_pod_running(
        auto_cluster, pod
    )
    apply_node_pool(auto_cluster, "placed", AUTO_MODE_NODE_CLASS)
    wait_until(
        lambda: is_condition_true(auto_cluster, pool, "Ready") and is_pod_running(auto_cluster, pod)
    )
    auto_cluster.api.delete_object(*NODE_POOL_KIND, "placed")
    wait_until(lambda: not refresh_object(auto_cluster, pod))


def test_node_pool_for_other_karpenter_variant_provisions_no_node(auto_cluster):
    other_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    other_requirement = {
        "key": "karpenter.k8s.aws/instance-category",
        "operator": "In",
        "values": ["c"],
    }
    ignored_pool = apply_node_pool(auto_cluster, "class", other_class)
    accepted_pool = apply_node_pool(auto_cluster, "key", AUTO_MODE_NODE_CLASS, [other_requirement])
    pods = [apply_pod_for_pool(auto_cluster, name) for name in ("class", "key")]
    wait_until(lambda: is_condition_true(auto_cluster, accepted_pool, "Ready"))
    assert_stays_false(
        lambda: (
            is_condition_true(auto_cluster, ignored_pool, "Ready")
            or any(is_pod_running(auto_cluster, pod) for pod in pods)
        )
    )


def test_pod_created_before_association_propagates_gets_no_credentials(
    module_sandbox, auto_cluster, delays
):
    role = create_role(module_sandbox.aws, "pods")
    delays.association = LONG_DELAY_SECONDS
    module_sandbox.aws.get_client("eks").create_pod_identity_association(
        clusterName="prod", namespace="default", serviceAccount="aws", roleArn=role
    )
    early_pod = apply_pod(auto_cluster, "early", serviceAccountName="aws")
    delays.association = 0
    late_pod = apply_pod(auto_cluster, "late", serviceAccountName="aws")
    assert (
        auto_cluster.find_pod_role_arn(refresh_object(auto_cluster, early_pod)),
        auto_cluster.find_pod_role_arn(late_pod),
    ) == (
        None,
        role,
    )
    assert "AWS_CONTAINER_CREDENTIALS_FULL_URI" in json.dumps(late_pod["spec"])


@pytest.mark.soak
def test_fargate_runs_only_selected_namespaces_and_injects_irsa_credentials(fargate_cluster):
    metadata = {"annotations": {"eks.amazonaws.com/role-arn": "arn:role"}}
    account = {"metadata": {"name": "irsa", **metadata}}
    fargate_cluster.api.request_json("POST", "/api/v1/namespaces/default/serviceaccounts", account)
    unselected_pod = apply_pod(fargate_cluster, "outside", "kube-system")
    selected_pod = apply_pod(fargate_cluster, "inside", serviceAccountName="irsa")
    wait_until(lambda: is_pod_running(fargate_cluster, selected_pod))
    assert fargate_cluster.find_pod_role_arn(selected_pod) == "arn:role"
    assert not is_pod_running(fargate_cluster, unselected_pod)
    fargate_cluster.add_nodes()
    wait_until(lambda: is_pod_running(fargate_cluster, unselected_pod))


def test_clusters_have_separate_objects_and_crds(auto_cluster, fargate_cluster):
    first, second = (
        cluster.api.get_object("v1", "Namespace", "kube-system")
        for cluster in (auto_cluster, fargate_cluster)
    )
    assert first["metadata"]["uid"] != second["metadata"]["uid"]
    assert auto_cluster.api.list_objects(*NODE_POOL_KIND) and not fargate_cluster.api.list_objects(
        *NODE_POOL_KIND
    )


def test_token_requires_access_entry_and_access_policy(module_sandbox, auto_cluster):
    role = create_role(module_sandbox.aws, "visitor")
    eks, entry = module_sandbox.aws.get_client("eks"), {"clusterName": "prod", "principalArn": role}

    def get_response_status():
        # The API server caches accepted tokens, so sign a new token for every request.
        token = build_eks_token(module_sandbox.aws.issue_credentials(role))
        try:
            return (
                ApiClient(auto_cluster.endpoint, auto_cluster.certificates.ca, token)
                .send_request("GET", "/api/v1/pods", {})
                .status
            )
        except ApiError as error:
            return error.status

    assert get_response_status() == 401
    eks.create_access_entry(**entry)
    assert get_response_status() == 403
    eks.associate_access_policy(**entry, **CLUSTER_ADMIN_POLICY)
    assert get_response_status() == 200


def test_disabled_endpoint_refuses_or_hangs_until_restored(module_sandbox, auto_cluster):
    def open_tls_connection(timeout_seconds):
        description = module_sandbox.aws.get_client("eks").describe_cluster(name="prod")["cluster"]
        with socket.create_connection(
            ("127.0.0.1", urlsplit(description["endpoint"]).port), timeout_seconds
        ) as tcp_socket:
            context = ssl.create_default_context(cafile=auto_cluster.certificates.ca)
            context.wrap_socket(tcp_socket, server_hostname="127.0.0.1").close()

    for failure_mode, error in (("refuse", ConnectionRefusedError), ("hang", TimeoutError)):
        auto_cluster.disable_endpoint(failure_mode)
        with pytest.raises(error):
            open_tls_connection(0.2)
    auto_cluster.restore_endpoint()
    open_tls_connection(30)


def test_agent_pings_unless_disabled_and_audit_log_has_only_helm_writes(
    module_sandbox, auto_cluster
):
    record = module_sandbox.console.add_cluster("prod")
    values = {"consoleUrl": f"{module_sandbox.console.url}/ext/gql"}
    values["secrets"] = {"deployToken": record.deploy_token}
    auto_cluster.agent.is_ping_disabled, auto_cluster.agent.ping_interval_seconds = True, 0.1
    install_chart(
        module_sandbox, auto_cluster, "deployment-operator", "plrl-deploy-operator", values
    )
    agent = auto_cluster.api.get_object(
        "apps/v1", "Deployment", "deployment-operator", "plrl-deploy-operator"
    )
    wait_until(lambda: is_condition_true(auto_cluster, agent, "Available"))
    assert_stays_false(lambda: record.pinged_at)
    auto_cluster.agent.is_ping_disabled = False
    first_ping_time = wait_until(lambda: record.pinged_at)
    wait_until(lambda: record.pinged_at > first_ping_time)
    assert {write.user_agent.partition("/")[0] for write in auto_cluster.list_writes()} == {"Helm"}
