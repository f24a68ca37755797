"""Install charts and objects in a sandbox cluster without using crossboot."""

import json
import subprocess

from tests.support.polling import wait_until

CONTRIB_REGISTRY = "xpkg.crossplane.io/crossplane-contrib"
PACKAGE_API_VERSION = "pkg.crossplane.io/v1"
CRD_KIND = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")


def install_chart(sandbox, cluster, chart, namespace, values=None, version=None, name=None):
    archive = cluster.directory / f"{chart}.tgz"
    archive.write_bytes(sandbox.charts.get_archive(chart, version))
    command = [sandbox.env["CROSSBOOT_HELM"], "upgrade", "--install", name or chart, archive, "-f-"]
    command += ["--kubeconfig", cluster.kubeconfig, "-n", namespace, "--create-namespace"]
    command += ["--skip-crds", "--disable-openapi-validation"]
    subprocess.run(
        command, input=json.dumps(values or {}).encode(), check=True, env=sandbox.subprocess_env
    )


def install_crossplane(sandbox, cluster, version=None):
    install_chart(sandbox, cluster, "crossplane", "crossplane-system", version=version)
    wait_until(
        lambda: cluster.api.get_object(
            f"{PACKAGE_API_VERSION}beta1", "DeploymentRuntimeConfig", "default"
        )
    )


def apply_object(cluster, api_version, kind, name, namespace=None, **fields):
    cluster.api.wait_until_served(api_version, kind)
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    metadata |= fields.pop("metadata", {})
    return cluster.api.apply_object(
        {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields
    )


def apply_provider(cluster, name, package, **spec):
    return apply_object(
        cluster,
        PACKAGE_API_VERSION,
        "Provider",
        name,
        spec={"package": f"{CONTRIB_REGISTRY}/{package}", **spec},
    )


def apply_pod(cluster, name, namespace="default", image="app:1", **spec):
    apply_object(
        cluster, "v1", "ServiceAccount", spec.get("serviceAccountName", "default"), namespace
    )
    containers = [{"name": "app", "image": image}]
    return apply_object(
        cluster, "v1", "Pod", name, namespace, spec={"containers": containers, **spec}
    )


def get_condition(cluster, resource, condition_type):
    """Fetch the current condition of `condition_type`, or an empty dict if it is absent."""
    conditions = get_object_status(cluster, resource).get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == condition_type), {})


def is_condition_true(cluster, resource, condition_type):
    return get_condition(cluster, resource, condition_type).get("status") == "True"


def has_condition_message(cluster, resource, condition_type, text):
    return text in get_condition(cluster, resource, condition_type).get("message", "")


def get_object_status(cluster, resource):
    return (refresh_object(cluster, resource) or {}).get("status", {})


def refresh_object(cluster, resource):
    metadata = resource["metadata"]
    return cluster.api.get_object(
        resource["apiVersion"], resource["kind"], metadata["name"], metadata.get("namespace")
    )
