"""Inject AWS credentials into pods. Like EKS, the fake does so only at pod creation."""

from crossboot_sandbox.aws.eks import EksCluster
from crossboot_sandbox.cluster.api import ApiClient, KubernetesObject, KubernetesObjects

_POD_IDENTITY_ENV = {
    "AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://169.254.170.23/v1/credentials",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": (
        "/var/run/secrets/pods.eks.amazonaws.com/serviceaccount/eks-pod-identity-token"
    ),
}
_WEB_IDENTITY_TOKEN_PATH = "/var/run/secrets/eks.amazonaws.com/serviceaccount/token"


def build_credentials_patch(
    api: ApiClient, eks: EksCluster, namespace: str, pod: KubernetesObject
) -> KubernetesObjects:
    """Return a JSON patch that adds the credential environment variables to a new `pod`.

    A Pod Identity association takes precedence over an IRSA annotation.
    """
    name = pod["spec"]["serviceAccountName"]
    if _find_associated_role_arn(eks, namespace, name):
        variables = _POD_IDENTITY_ENV
    else:
        service_account = api.get_object("v1", "ServiceAccount", name, namespace) or {
            "metadata": {}
        }
        role_arn = (
            service_account["metadata"].get("annotations", {}).get("eks.amazonaws.com/role-arn")
        )
        if not role_arn:
            return []
        variables = {
            "AWS_ROLE_ARN": role_arn,
            "AWS_WEB_IDENTITY_TOKEN_FILE": _WEB_IDENTITY_TOKEN_PATH,
        }
    env_entries = [{"name": name, "value": value} for name, value in variables.items()]
    return [
        {
            "op": "add",
            "path": f"/spec/{field}/{index}/env",
            "value": container.get("env", []) + env_entries,
        }
        for field in ("initContainers", "containers")
        for index, container in enumerate(pod["spec"].get(field, []))
    ]


def find_pod_role_arn(eks: EksCluster | None, pod: KubernetesObject) -> str | None:
    """Return the ARN of the role whose credentials `pod` can currently obtain, if any."""
    variables = {
        entry["name"]: entry.get("value") for entry in pod["spec"]["containers"][0].get("env", [])
    }
    if eks is None or not _POD_IDENTITY_ENV.keys() <= variables.keys():
        return variables.get("AWS_ROLE_ARN")
    agent_addon = eks.addons.get("eks-pod-identity-agent")
    if eks.auto_mode or (agent_addon and agent_addon.status == "ACTIVE"):
        return _find_associated_role_arn(
            eks, pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"]
        )
    return None


def _find_associated_role_arn(eks: EksCluster, namespace: str, service_account: str) -> str | None:
    return None if eks.fargate_namespaces else eks.find_role_arn(namespace, service_account)
