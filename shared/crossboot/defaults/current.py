"""Lists the defaults of this release. The defaults of single fields are in the stacks' models.

Any value here may change. A new key must also be added to `initial.py`.
"""

from crossboot.defaults.table import Defaults

VERSIONS = {
    "argo-cd": "9.4.1",
    "crossplane": "2.2.0",
    "dapr": "1.16.8",
    "dynatrace-operator": "1.10.2",
    "external-secrets": "2.0.0",
    "openfunction": "0.7.0",
    "traefik": "39.0.0",
    "function-auto-ready": "v0.7.3",
    "function-patch-and-transform": "v0.11.1",
    "provider-aws": "v2.8.0",
    "provider-azure": "v2.7.0",
    "provider-gcp": "v2.6.0",
    "provider-github": "v0.20.0",
    "provider-helm": "v1.5.0",
    "provider-kubernetes": "v1.4.0",
    "provider-listmonk": "v0.0.3",
    "provider-openpanel": "v1.0.1",
    "provider-zitadel": "v0.1.1",
}

_CONTRIB = "xpkg.crossplane.io/crossplane-contrib"
SETTINGS = {
    "argo-cd.repository": "https://argoproj.github.io/argo-helm",
    "argo-cd.values": {
        "configs": {
            "cm": {
                "application.resourceTrackingMethod": "annotation",
                "timeout.reconciliation": "60s",
            },
            "params": {"server.insecure": True},
        },
        "server": {"extraArgs": ["--insecure"]},
    },
    "argo-cd.ingressValues": {
        "server": {"ingress": {"enabled": True, "ingressClassName": "traefik"}}
    },
    "crossplane.repository": "https://charts.crossplane.io/stable",
    "crossplane.values": {"metrics": {"enabled": True}},
    "crossplane.resources": {
        "resourcesCrossplane": {
            "requests": {"cpu": "247m", "memory": "1052Mi"},
            "limits": {"cpu": "1000m", "memory": "3Gi"},
        },
        "resourcesRBACManager": {
            "requests": {"cpu": "15m", "memory": "100Mi"},
            "limits": {"cpu": "100m", "memory": "256Mi"},
        },
    },
    "dapr.repository": "https://dapr.github.io/helm-charts",
    "dapr.values": {},
    "dynatrace-operator.repository": "oci://public.ecr.aws/dynatrace",
    "dynatrace-operator.values": {"installCRD": True, "csidriver": {"enabled": True}},
    "dynatrace-operator.activeGate": {
        "capabilities": ["kubernetes-monitoring", "routing", "metrics-ingest", "dynatrace-api"],
        "image": "",
        "resources": {
            "requests": {"cpu": "500m", "memory": "512Mi"},
            "limits": {"cpu": "1000m", "memory": "1.5Gi"},
        },
    },
    "external-secrets.repository": "https://charts.external-secrets.io",
    "external-secrets.values": {"installCRDs": True},
    "openfunction.repository": "https://openfunction.github.io/charts",
    # The archives that dot-kubernetes installs, by chart version.
    "openfunction.archives": {
        "0.7.0": "https://openfunction.github.io/charts/openfunction-v1.2.0-v0.7.0.tgz"
    },
    "openfunction.values": {"revisionController": {"enable": True}},
    "traefik.repository": "https://helm.traefik.io/traefik",
    "traefik.values": {},
    "function.requests": {"cpu": "15m", "memory": "100Mi"},
    "function-auto-ready.package": f"{_CONTRIB}/function-auto-ready",
    "function-patch-and-transform.package": f"{_CONTRIB}/function-patch-and-transform",
    "provider.requests": {"cpu": "100m", "memory": "256Mi"},
    "provider-aws.package": f"{_CONTRIB}/provider-family-aws",
    "provider-azure.package": f"{_CONTRIB}/provider-family-azure",
    "provider-gcp.package": f"{_CONTRIB}/provider-family-gcp",
    "provider-github.package": f"{_CONTRIB}/provider-upjet-github",
    "provider-helm.package": f"{_CONTRIB}/provider-helm",
    "provider-kubernetes.package": f"{_CONTRIB}/provider-kubernetes",
    "provider-listmonk.package": "ghcr.io/hops-ops/provider-listmonk",
    "provider-openpanel.package": "ghcr.io/hops-ops/provider-openpanel",
    "provider-zitadel.package": f"{_CONTRIB}/provider-upjet-zitadel",
    "nodePool.limits": {"nodes": 10},
    # `{group}` is the API group of the cluster's NodeClass.
    "nodePool.requirements": [
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]},
        {"key": "{group}/instance-category", "operator": "In", "values": ["c", "m", "r", "t"]},
        # Older Karpenter versions do not support the Gte operator.
        {"key": "{group}/instance-generation", "operator": "Gt", "values": ["3"]},
        {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]},
    ],
    "nodePool.disruption": {
        "consolidationPolicy": "WhenEmptyOrUnderutilized",
        "consolidateAfter": "30s",
        "budgets": [{"nodes": "100%"}],
    },
    "claim.maxNodeCount": 10,
    "claim.aws.region": "us-east-1",
    "claim.aws.machineTypes": {"small": "t3.small", "medium": "t3.medium", "large": "t3.large"},
    "claim.azure.region": "eastus",
    "claim.azure.machineTypes": {
        "small": "Standard_D2s_v5",
        "medium": "Standard_D4s_v5",
        "large": "Standard_D8s_v5",
    },
    "claim.google.region": "us-east1",
    "claim.google.machineTypes": {
        "small": "e2-standard-2",
        "medium": "e2-standard-4",
        "large": "e2-standard-16",
    },
}

CURRENT_DEFAULTS = Defaults(VERSIONS, SETTINGS)
