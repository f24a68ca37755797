"""Build minimal stack documents and Kubernetes manifests as dictionaries."""

import json

CROSSBOOT_API_VERSION = "crossboot/v1alpha1"
HOPS_API_VERSION = "crossplane.hops.ops.com.ai/v1alpha1"
S3_POLICY_ARN = "arn:aws:iam::aws:policy/AmazonS3FullAccess"
SQS_POLICY_ARN = "arn:aws:iam::aws:policy/AmazonSQSFullAccess"


def build_document(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    metadata |= fields.pop("metadata", {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def build_config_map(name, namespace="default", **data):
    return build_document("v1", "ConfigMap", name, namespace, data=data or {"key": "value"})


def build_podinfo_stack(name, version="6.7.1", namespace="default", **values):
    spec = {"repository": "https://charts.acme.example", "chart": "podinfo", "version": version}
    return build_document(
        CROSSBOOT_API_VERSION,
        "ChartStack",
        name,
        spec=spec | {"namespace": namespace, "values": values},
    )


def build_secret_stack(name, **data):
    return build_document(
        CROSSBOOT_API_VERSION, "SecretStack", name, spec={"namespace": "default", "data": data}
    )


def build_crossplane_stack(version="2.2.0", node_pool_enabled=False, **values):
    spec = {
        "install": {"version": version, "values": values},
        "nodePool": {"enabled": node_pool_enabled},
    }
    return build_document(
        "aws.hops.ops.com.ai/v1alpha1", "CrossplaneStack", "crossplane", spec=spec
    )


def build_aws_provider_stack(*services, version="v2.8.0", **aws):
    spec = {"providers": {name: {} for name in services}, "package": {"version": version}}
    spec["aws"] = {"policyArns": [S3_POLICY_ARN]} | aws
    return build_document(HOPS_API_VERSION, "AWSProviderStack", "aws", spec=spec)


def build_console_stack(sandbox, **spec):
    spec = {"url": sandbox.console.url, "token": {"secretsManager": "plural/console-token"}} | spec
    return build_document(CROSSBOOT_API_VERSION, "ConsoleStack", "console", spec=spec)


def build_crd(kind):
    plural = f"{kind.lower()}s"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": "acme.example", "scope": "Namespaced", "versions": [version]}
    spec["names"] = {"kind": kind, "plural": plural}
    return build_document(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.acme.example", spec=spec
    )


def create_local_chart_stack(directory, name, templates, crds=(), version="1.0.0", **spec):
    """Write a chart of `templates` and `crds` under `directory`, and return its ChartStack."""
    chart_directory = directory / name
    chart_metadata = {"apiVersion": "v2", "name": name, "version": version}
    files = {"Chart.yaml": [chart_metadata], "templates/all.yaml": templates, "crds/all.yaml": crds}
    for path, manifests in files.items():
        (chart_directory / path).parent.mkdir(parents=True, exist_ok=True)
        (chart_directory / path).write_text(
            "\n---\n".join(json.dumps(manifest, indent=1) for manifest in manifests)
        )
    return build_document(
        CROSSBOOT_API_VERSION, "ChartStack", name, spec={"chart": str(chart_directory), **spec}
    )
