"""Build documents for a hub, and write its managed resources without a provider."""

import base64
import json
import re
from functools import cache

import yaml

from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from crossboot_sandbox.cluster.cache import GroupKind
from crossboot_sandbox.cluster.control_plane import render_kubeconfig
from crossboot_sandbox.cluster.crds import CrdDefinition
from tests.support.cluster_objects import apply_object

AKS_CLUSTER_KIND = ("containerservice.azure.m.upbound.io/v1beta1", "KubernetesCluster")
EKS_CLUSTER_KIND = ("eks.aws.m.upbound.io/v1beta1", "Cluster")
CLUSTER_AUTH_KIND = ("eks.aws.m.upbound.io/v1beta1", "ClusterAuth")
GKE_CLUSTER_KIND = ("container.gcp.m.upbound.io/v1beta1", "Cluster")
READY_CONDITION = {"type": "Ready", "status": "True", "reason": "Available"}
AGENT_NAMESPACE = "plrl-deploy-operator"
TEST_FINALIZER = "test.example/finalizer"


class FakeHub:
    """A hub with no provider, so the test sets the spec and status of each managed resource."""

    def __init__(self, cluster):
        self.cluster, self.api = cluster, cluster.api
        self.install_crd = cache(self._install_crd)
        self._create_namespace = cache(lambda name: apply_object(cluster, "v1", "Namespace", name))

    def _install_crd(self, kind):
        group, _, version = kind[0].partition("/")
        definition = CrdDefinition(GroupKind(group, kind[1]), (version,), ".m." in group)
        self.api.apply_object(definition.build_manifest(use_upstream_schema=False))
        self.api.wait_until_served(*kind)

    def add_managed_resource(
        self, kind, name, namespace, kubeconfig=None, at_provider=None, metadata=None, **spec
    ):
        """Apply a Ready resource, and write `kubeconfig` to a connection Secret called `name`."""
        self.install_crd(kind)
        if namespace:
            self._create_namespace(namespace)
        if kubeconfig:
            self.apply_secret(namespace, name, kubeconfig=kubeconfig)
            spec["writeConnectionSecretToRef"] = {"name": name}
        metadata = {"name": name, "namespace": namespace} | (metadata or {})
        self.api.apply_object(
            {"apiVersion": kind[0], "kind": kind[1], "metadata": metadata, "spec": spec}
        )
        status = {"conditions": [READY_CONDITION], "atProvider": at_provider or {}}
        self.api.patch_object(*kind, name, namespace, {"status": status}, "status")

    def add_pending_eks_resource(self, name, namespace, kind=EKS_CLUSTER_KIND, metadata=None):
        """Apply a resource without a status, as it is while the provider creates the cluster."""
        self.install_crd(kind)
        if namespace:
            self._create_namespace(namespace)
        manifest = build_manifest(
            *kind, name, namespace, spec={"forProvider": {"region": HOME_REGION}}
        )
        manifest["metadata"] |= metadata or {}
        self.api.apply_object(manifest)

    def apply_secret(self, namespace, name, /, **data):
        self._create_namespace(namespace)
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
        apply_object(self.cluster, "v1", "Secret", name, namespace, data=encoded)

    def start_deletion(self, kind, name, namespace):
        self.api.patch_object(
            *kind, name, namespace, {"metadata": {"finalizers": [TEST_FINALIZER]}}
        )
        self.api.delete_object(*kind, name, namespace)

    def finish_deletion(self, kind, name, namespace):
        self.api.patch_object(*kind, name, namespace, {"metadata": {"finalizers": None}})

    def count_list_requests(self, group):
        """Return the number of LIST requests that the API server has handled for `group`."""
        metrics = self.api.send_request("GET", "/metrics", {}).data.decode()
        pattern = rf'^apiserver_request_total{{.*group="{re.escape(group)}".*verb="LIST".* (\d+)$'
        return sum(map(int, re.findall(pattern, metrics, re.MULTILINE)))


def build_kubeconfig(cluster, token=None):
    """Return a kubeconfig with `token`, which defaults to an administrator's and may be empty."""
    token = cluster.control_plane.tokens["provider"] if token is None else token
    return render_kubeconfig(
        cluster.endpoint, cluster.certificates.ca, {"token": token} if token else {}
    )


def build_manifest(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields


def build_crossboot_document(kind, name, /, **spec):
    return build_manifest("crossboot/v1alpha1", kind, name, spec=spec)


def build_setting_config_map(name, value="1"):
    return build_manifest("v1", "ConfigMap", name, "default", data={"value": value})


def get_setting_value(cluster, name):
    config_map = cluster.api.get_object("v1", "ConfigMap", name, "default")
    return config_map and config_map["data"]["value"]


def get_secret_data(cluster, namespace, name):
    secret = cluster.api.get_object("v1", "Secret", name, namespace)
    return secret and {
        key: base64.b64decode(value).decode() for key, value in secret["data"].items()
    }


def build_console_stack(sandbox):
    token = {"secretsManager": "plural/console-token"}
    return build_crossboot_document("ConsoleStack", "console", url=sandbox.console.url, token=token)


def write_documents_file(path, *documents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump_all(json.loads(json.dumps(documents))), encoding="utf-8")
    return path


def write_hub_fleet(
    directory,
    hub_documents,
    documents_by_namespace,
    rollout=None,
    default_documents=None,
    **hub_profile,
):
    """Write a Fleet with a profile for each namespace's children, followed by one for the hub.

    With `default_documents`, a last profile matches every other cluster of the home account.
    """
    documents_by_profile = {"hub": hub_documents} | documents_by_namespace
    profiles = [
        {"name": name, "match": {"hubs": ["hub"], "namespaces": [name]}}
        for name in documents_by_namespace
    ]
    hub_match = {"accounts": [HOME_ACCOUNT], "names": ["hub"]}
    profiles.append({"name": "hub", "match": hub_match, "hub": True} | hub_profile)
    if default_documents:
        profiles.append({"name": "default", "match": {"accounts": [HOME_ACCOUNT]}})
        documents_by_profile["default"] = default_documents
    return write_fleet(directory, profiles, documents_by_profile, rollout=rollout or {})


def write_fleet(directory, profiles, documents_by_profile, **spec):
    """Write a Fleet for the home account and region, with one file of documents per profile."""
    profiles = [profile | {"stacks": [f"{profile['name']}.yaml"]} for profile in profiles]
    spec = {"accounts": [HOME_ACCOUNT], "regions": [HOME_REGION], "profiles": profiles} | spec
    write_documents_file(
        directory / "fleet.yaml", build_crossboot_document("Fleet", "acme", **spec)
    )
    for name, documents in documents_by_profile.items():
        write_documents_file(directory / f"{name}.yaml", *documents)
    return directory


def create_aws_secret(sandbox, name, text):
    sandbox.aws.get_client("secretsmanager").create_secret(Name=name, SecretString=text)
    return {"secretsManager": name}


def create_organizational_unit(sandbox, *, contains_home_account):
    """Create an organization with a unit and a nested unit, and return the outer unit's id."""
    client = sandbox.aws.get_client("organizations")
    client.create_organization()
    unit_ids = [client.list_roots()["Roots"][0]["Id"]]
    for name in ("outer", "nested"):
        response = client.create_organizational_unit(ParentId=unit_ids[-1], Name=name)
        unit_ids.append(response["OrganizationalUnit"]["Id"])
    root_id, outer_id, nested_id = unit_ids
    if contains_home_account:
        client.move_account(
            AccountId=HOME_ACCOUNT, SourceParentId=root_id, DestinationParentId=nested_id
        )
    return outer_id


def build_crossplane_stacks(sandbox, cloud):
    """Return the stacks for Crossplane and for the providers that a claim for `cloud` needs."""
    crossplane = build_manifest("aws.hops.ops.com.ai/v1alpha1", "CrossplaneStack", "crossplane")
    secret_data = {
        "credentials": create_aws_secret(sandbox, "crossboot/cloud", sandbox.google_key),
        "other": {"secretsManager": "crossboot/cloud"},
    }
    secret_stack = build_crossboot_document(
        "SecretStack", "creds", namespace="crossplane-system", data=secret_data
    )
    credentials = {"source": "Secret", "secretRef": {"name": "creds", "key": "credentials"}}
    if cloud == "aws":
        spec = {"providers": {"ec2": {}, "eks": {}, "iam": {}}}
        stack = build_manifest(
            "crossplane.hops.ops.com.ai/v1alpha1", "AWSProviderStack", "aws", spec=spec
        )
    elif cloud == "azure":
        stack = build_crossboot_document(
            "AzureProviderStack",
            "azure",
            providers={"containerservice": {}},
            credentials=credentials,
        )
    else:
        stack = build_crossboot_document(
            "GCPProviderStack",
            "gcp",
            providers={"container": {}},
            credentials=credentials,
            projectID="acme",
        )
    return [crossplane, secret_stack, stack]


def build_cluster_claim(cloud):
    parameters = {
        "region": {"aws": HOME_REGION, "azure": "westeurope", "google": "europe-west1"}[cloud],
        "version": "1.34",
        "nodeSize": "small",
        "namespaces": ["orders"],
        "creds": {"name": "creds", "keys": ["credentials"]},
        "apps": {"traefik": {"enabled": True}},
    }
    selector = {"matchLabels": {"provider": cloud}}
    spec = {"id": "orders", "compositionSelector": selector, "parameters": parameters}
    return build_manifest(
        "devopstoolkitseries.com/v1alpha1", "ClusterClaim", "orders", "teams", spec=spec
    )


def build_cluster_registration(kind, name, namespace, **spec):
    target = {"apiVersion": kind[0], "kind": kind[1], "name": name}
    token = {"name": "console", "key": "token"}
    spec = {"consoleTokenSecretRef": token, "crossplaneClusterRef": target} | spec
    version = "deployments.plural.sh/v1alpha1"
    return build_manifest(version, "PluralCrossplaneCluster", name, namespace, spec=spec)


def find_console_cluster(sandbox, cluster):
    """Return the Console record with the kube-system UID of `cluster`, or None."""
    uid = cluster.api.get_object("v1", "Namespace", "kube-system")["metadata"]["uid"]
    records = [
        record for record in sandbox.console.clusters if record.tags.get("crossboot-cluster") == uid
    ]
    assert len(records) <= 1
    return next(iter(records), None)


def verify_claimed_cluster(sandbox, hub, status):
    """Assert that all that `build_cluster_claim` requests exists, and return the cluster."""
    name = status["clusterName"]
    assert re.fullmatch("orders-[0-9a-f]{8}", name)
    available = dict.fromkeys(("controlPlaneStatus", "nodePoolStatus"), "Available")
    assert status == {"claim": "ClusterClaim/orders", "clusterName": name} | available
    child = sandbox.get_cluster(name)
    assert child.endpoint != hub.endpoint
    assert child.api.get_object("v1", "Namespace", "orders")
    assert child.api.get_object("apps/v1", "Deployment", "traefik", "traefik")["status"][
        "readyReplicas"
    ]
    assert get_secret_data(child, "crossplane-system", "creds") == {
        "credentials": sandbox.google_key
    }
    assert not hub.api.get_object("v1", "Namespace", "traefik")
    record = find_console_cluster(sandbox, child)
    assert record.healthy
    assert (
        get_secret_data(child, AGENT_NAMESPACE, "deployment-operator-env")["DEPLOY_TOKEN"]
        == record.deploy_token
    )
    return child


def run_sweep(fleet):
    """Run one sweep, and wait for the runs that it starts."""
    fleet.deployment.send_sweep_event()
    fleet.deployment.wait_until_idle()


def get_child_statuses(fleet):
    """Return the status of every cluster but the hub, by `NAMESPACE/NAME` or its EKS name."""
    return {
        re.sub(r".*(\.io|:cluster)/", "", status["key"]): status
        for status in fleet.get_status()["clusters"]
        if status["name"] != "hub"
    }


def get_child_outcome(fleet, name):
    status = get_child_statuses(fleet)[name]
    return status["phase"], status["reason"]


def get_child_phases(fleet):
    return {name: status["phase"] for name, status in get_child_statuses(fleet).items()}
