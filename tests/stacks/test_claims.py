"""Tests rendering a ClusterClaim on a hub, on a hub's child and on a standalone cluster."""

import json
import re

import pytest

from crossboot.cluster import ClusterInfo
from crossboot.render.child_documents import group_child_documents
from crossboot.render.graph import render_graph
from crossboot.render.loader import load_sources
from crossboot.secrets import SecretRef
from tests.support.cli import run_crossboot
from tests.support.rendering import (
    CLUSTER_OPTIONS,
    CONTRIB_REGISTRY,
    build_manifest_yaml,
    build_provider_yaml,
    build_stack_yaml,
    get_render_errors,
    render_documents,
    write_input_file,
)

HUB_OPTIONS = (*CLUSTER_OPTIONS, "--hub")
HUB_CLUSTER_INFO = ClusterInfo("hub", "111122223333", "eu-west-1")
STORE_STEP_PREFIX = "ClusterSecretStore.external-secrets.io/"
EXTERNAL_NAME = "crossplane.io/external-name"
GOOGLE_STORE_PARAMETERS = (
    "creds: {name: key}, apps: {externalSecrets: {enabled: true, store: true}}"
)
GCP_STACK = build_stack_yaml(
    "GCPProviderStack",
    """
    projectID: acme-1
    providers: {container: {}}
    credentials: {source: Secret, secretRef: {name: key}}
    """,
)


def build_claim_yaml(
    parameters="", cloud="aws", claim_id="shop", name="shop", metadata="", kind="ClusterClaim"
):
    spec = f"""
        id: {claim_id}
        compositionSelector: {{matchLabels: {{provider: {cloud}}}}}
        writeConnectionSecretToRef: {{name: access}}
        parameters: {{nodeSize: medium, {parameters}}}
    """
    return build_stack_yaml(kind, spec, name, metadata)


def get_managed_resources(graph):
    """Return the manifests of the managed resources in `graph`, by kind and name."""
    manifests = (step["spec"] for step_id, step in graph.steps.items() if ".upbound.io/" in step_id)
    return {(manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in manifests}


def get_external_names(graph):
    return {
        annotations[EXTERNAL_NAME]
        for manifest in get_managed_resources(graph).values()
        if EXTERNAL_NAME in (annotations := manifest["metadata"]["annotations"])
    }


def render_child_graph(tmp_path, *documents, profile_documents=(), is_hub=False):
    hub = render_graph(
        load_sources([write_input_file(tmp_path, *documents)]).documents,
        HUB_CLUSTER_INFO,
        is_hub=True,
    )
    ((ref, inherited),) = group_child_documents(hub).items()
    profile = (
        load_sources([write_input_file(tmp_path, *profile_documents)]).documents
        if profile_documents
        else []
    )
    cluster_info = ClusterInfo("child", region="us-west-2")
    return render_graph(
        profile,
        cluster_info,
        is_hub=is_hub,
        hub_namespace=ref.namespace,
        inherited_documents=inherited,
    )


def test_claim_without_apps_renders_only_default_namespaces(tmp_path):
    graph = render_documents(
        tmp_path, build_claim_yaml("version: 1.30", kind="CompositeCluster"), options=()
    )
    assert set(graph.steps) == {"Namespace/dev", "Namespace/production"}


def test_aws_store_uses_cluster_region_and_depends_on_credentials(tmp_path):
    parameters = """namespaces: [shop, default], creds: {name: login, keys: [a, b]},
        apps: {externalSecrets: {enabled: true, store: true,
          awsAccessKeyIDKey: a, awsSecretAccessKeyKey: b,
          secrets: [{fromSecret: far, toSecret: near, toNamespace: ci, type: kubernetes.io/tls}]}}
    """.replace("\n", "")

    graph = render_documents(tmp_path, build_claim_yaml(parameters))

    secret_ref = {"name": "login", "namespace": "crossplane-system"}
    assert graph[f"{STORE_STEP_PREFIX}aws"]["spec"]["provider"]["aws"] == {
        "service": "SecretsManager",
        "region": "eu-west-1",
        "auth": {
            "secretRef": {
                "accessKeyIDSecretRef": secret_ref | {"key": "a"},
                "secretAccessKeySecretRef": secret_ref | {"key": "b"},
            }
        },
    }
    assert graph.has_dependency(
        f"{STORE_STEP_PREFIX}aws", "Prerequisite/Secret/crossplane-system/login"
    )
    assert graph.has_dependency(
        f"{STORE_STEP_PREFIX}aws", "Release/external-secrets/external-secrets"
    )
    external_secret_id = "ExternalSecret.external-secrets.io/ci/near"
    assert graph.has_dependency(external_secret_id, "Namespace/ci") and graph.has_dependency(
        external_secret_id, f"{STORE_STEP_PREFIX}aws"
    )
    assert graph[external_secret_id]["spec"]["target"]["template"] == {"type": "kubernetes.io/tls"}
    assert graph[external_secret_id]["spec"]["dataFrom"] == [{"extract": {"key": "far"}}]
    assert "Namespace/production" not in graph and "Namespace/default" not in graph


def test_secrets_without_store_are_omitted_with_note(tmp_path):
    secrets = "secrets: [{fromSecret: a, toSecret: b, toNamespace: c}]"
    graph = render_documents(
        tmp_path, build_claim_yaml(f"apps: {{externalSecrets: {{enabled: true, {secrets}}}}}")
    )
    assert not graph.list_step_ids("ExternalSecret") and "`store`" in graph.notes


def test_creds_use_secret_stack_with_same_name(tmp_path):
    graph = render_documents(
        tmp_path,
        build_claim_yaml("creds: {name: login, namespace: team}"),
        build_stack_yaml("SecretStack", "data: {id: {ssm: /id}}", "login"),
    )
    assert graph["Secret/team/login"]["data"] == {"id": "***"}
    assert graph.has_dependency("Secret/team/login", "Namespace/team") and not graph.list_step_ids(
        "Prerequisite"
    )


def test_google_project_id_is_read_from_provider_config_manifest(tmp_path):
    config = build_manifest_yaml(
        "gcp.upbound.io/v1beta1", "ProviderConfig", "default", spec={"projectID": "p-1"}
    )
    graph = render_documents(tmp_path, build_claim_yaml(GOOGLE_STORE_PARAMETERS, "google"), config)
    assert graph[f"{STORE_STEP_PREFIX}google"]["spec"]["provider"]["gcpsm"]["projectID"] == "p-1"


def test_argo_cd_has_no_fixed_password_and_application_requires_repo_url(tmp_path):
    minimal_graph = render_documents(tmp_path, build_claim_yaml("apps: {argocd: {enabled: true}}"))
    argo = "argocd: {enabled: true, host: cd.example, repoURL: 'git@git.example:a/b'}"
    full_graph = render_documents(
        tmp_path, build_claim_yaml(f"apps: {{traefik: {{enabled: true}}, {argo}}}", "azure")
    )

    assert not minimal_graph.list_step_ids("Application") and "ingress" not in minimal_graph.stdout
    values = full_graph["Release/argocd/argo-cd"]["values"]
    assert values["global"] == {"domain": "cd.example"} and "secret" not in values["configs"]
    assert values["server"]["ingress"] == {"enabled": True, "ingressClassName": "traefik"}
    assert full_graph.has_dependency(
        "Application.argoproj.io/argocd/apps", "Release/argocd/argo-cd"
    )


def test_dynakube_name_is_truncated_and_depends_on_token_secret(tmp_path):
    app = "enabled: true, apiUrl: 'https://d.example/api', oathCredentialsSecretName: unused"

    graph = render_documents(
        tmp_path, build_claim_yaml(f"apps: {{dynatrace: {{{app}}}}}", claim_id="x" * 60)
    )

    (dynakube,) = graph.list_step_ids("DynaKube")
    assert len(graph[dynakube]["metadata"]["name"]) <= 40
    assert graph.has_dependency(
        dynakube, f"Prerequisite/Secret/dynatrace/{graph[dynakube]['spec']['tokens']}"
    )
    assert "unused" not in graph.stdout


def test_crossplane_stack_overrides_crossplane_app(tmp_path):
    crossplane_stack = build_stack_yaml("CrossplaneStack", "install: {namespace: xp}")
    graph = render_documents(
        tmp_path, build_claim_yaml("apps: {crossplane: {enabled: true}}"), crossplane_stack
    )
    assert graph.list_step_ids("Release") == ["Release/xp/crossplane"]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (build_claim_yaml(cloud="civo"), "compositionSelector selects civo"),
        (
            build_claim_yaml().replace("id:", "compositionRef: {name: cluster-do}\n  id:"),
            "selects do,",
        ),
        (
            build_claim_yaml("apps: {dapr: {enabled: true}, openfunction: {enabled: true}}"),
            "includes Dapr",
        ),
        (
            build_claim_yaml("apps: {dynatrace: {enabled: true}}"),
            "apps.dynatrace: apiUrl is required",
        ),
        (
            build_claim_yaml("apps: {argocd: {repoURL: 'https://git.example/a/SOMETHING'}}"),
            "placeholder",
        ),
        (
            build_claim_yaml("apps: {argocd: {repoURL: 'https://a:b@git.example/c'}}"),
            "must not contain credentials",
        ),
        (
            build_claim_yaml(GOOGLE_STORE_PARAMETERS, "google"),
            "spec.parameters.apps.externalSecrets.googleProjectID: is",
        ),
        (
            build_claim_yaml(GOOGLE_STORE_PARAMETERS, "azure"),
            "spec.parameters.apps.externalSecrets.azureVaultUrl: is",
        ),
        (build_claim_yaml("apps: {trafik: {}}"), 'Did you mean "traefik"?'),
    ],
)
def test_invalid_claim_is_rejected(tmp_path, document, message):
    assert message in get_render_errors(tmp_path, document)


def test_dapr_and_openfunction_conflict_across_documents(tmp_path):
    dapr = build_stack_yaml("AppsStack", "apps: {dapr: {enabled: true}}")
    assert "includes Dapr" in get_render_errors(
        tmp_path, dapr, build_claim_yaml("apps: {openfunction: {enabled: true}}")
    )


@pytest.mark.parametrize(
    ("cloud", "kind", "max_length"),
    [("aws", "Cluster", 64), ("azure", "KubernetesCluster", 27), ("google", "Cluster", 40)],
)
def test_managed_resources_omit_delete_policy_and_have_valid_external_names(
    tmp_path, cloud, kind, max_length
):
    claim_id = "9" + "x" * 62
    document = build_claim_yaml(
        "apps: {traefik: {enabled: true}}", cloud, claim_id, metadata="labels: {tier: 1}"
    )

    graph = render_documents(tmp_path, document, options=HUB_OPTIONS)

    resources = get_managed_resources(graph)
    assert len(resources) == len(graph.steps)
    assert resources[kind, claim_id]["metadata"]["labels"] == {"tier": "1"}
    for manifest in resources.values():
        assert {"Delete", "*"}.isdisjoint(manifest["spec"]["managementPolicies"])
        assert manifest["metadata"]["annotations"]["crossboot/claim"] == "ClusterClaim/shop"
    names = get_external_names(graph)
    assert names and all(
        re.fullmatch(f"[a-z][a-z0-9-]{{0,{max_length - 1}}}", name) for name in names
    )
    secrets = [
        manifest["spec"].get("writeConnectionSecretToRef") for manifest in resources.values()
    ]
    assert list(filter(None, secrets)) == [{"name": f"{claim_id}-cluster"}]


@pytest.mark.parametrize("cloud", ["aws", "azure", "google"])
def test_external_names_are_stable_and_differ_by_hub_and_namespace(tmp_path, cloud):
    def render_names(document, *options):
        return get_external_names(
            render_documents(tmp_path, document, options=(*HUB_OPTIONS, *options))
        )

    first = render_names(build_claim_yaml(cloud=cloud))

    assert render_names(build_claim_yaml("minNodeCount: 3", cloud, name="renamed")) == first
    assert first.isdisjoint(
        render_names(build_claim_yaml(cloud=cloud, metadata="namespace: other"))
    )
    for option in (("--cluster", "b"), ("--account", "444455556666"), ("--region", "us-east-1")):
        assert first.isdisjoint(render_names(build_claim_yaml(cloud=cloud), *option))


def test_eks_resources_have_explicit_dependencies(tmp_path):
    parameters = (
        "version: 1.30, minNodeCount: 12, region: cn-north-1, zones: [cn-north-1a, cn-north-1d]"
    )

    graph = render_documents(tmp_path, build_claim_yaml(parameters), options=HUB_OPTIONS)

    cluster, nodes = (f"{kind}.eks.aws.m.upbound.io/shop" for kind in ("Cluster", "NodeGroup"))
    agent, driver = reversed(graph.list_step_ids("Addon"))
    assert all(
        graph.has_dependency(cluster, step_id)
        for step_id in graph.list_step_ids(("Route", "Subnet"))
    )
    attachments = graph.list_step_ids("RolePolicyAttachment")
    assert all(
        graph.has_dependency(nodes, step_id) for step_id in attachments if "-ebs-" not in step_id
    )
    assert all(
        graph.has_dependency(driver, step_id)
        for step_id in (nodes, agent, *graph.list_step_ids("PodIdentityAss"))
    )
    pool = graph[nodes]["spec"]["forProvider"]
    assert pool["scalingConfig"] == {"minSize": 12, "maxSize": 12, "desiredSize": 12}
    assert (pool["version"], pool["instanceTypes"]) == ("1.30", ["t3.medium"])
    zones = [
        graph[step_id]["spec"]["forProvider"]["availabilityZone"]
        for step_id in graph.list_step_ids("Subnet")
    ]
    assert zones == ["cn-north-1a", "cn-north-1d"]
    assert graph[attachments[0]]["spec"]["forProvider"]["policyArn"].startswith("arn:aws-cn:")
    # AWS assigns a VPC's id, so the provider could not look up a preset external name.
    assert EXTERNAL_NAME not in graph["VPC.ec2.aws.m.upbound.io/shop"]["metadata"]["annotations"]


def test_fleet_hub_roles_have_permissions_boundary_and_path(tmp_path):
    boundary = "arn:aws:iam::111122223333:policy/crossboot-boundary"
    cluster_info = ClusterInfo("hub", boundary=boundary)

    steps = render_graph(
        load_sources([write_input_file(tmp_path, build_claim_yaml())]).documents,
        cluster_info,
        is_hub=True,
    ).steps

    roles = [
        step.manifest["spec"]["forProvider"] for step in steps if step.id.startswith("Role.iam")
    ]
    assert {(role["path"], role["permissionsBoundary"]) for role in roles} == {
        ("/crossplane/", boundary)
    }
    trust_statements = (json.loads(role["assumeRolePolicy"])["Statement"][0] for role in roles)
    services = {
        statement["Principal"]["Service"].removesuffix(".amazonaws.com")
        for statement in trust_statements
    }
    assert services == {"eks", "ec2", "pods.eks"}


def test_aks_cluster_disables_late_initialization(tmp_path):
    resources = get_managed_resources(
        render_documents(tmp_path, build_claim_yaml(cloud="azure"), options=HUB_OPTIONS)
    )
    assert (
        "LateInitialize" not in resources["KubernetesCluster", "shop"]["spec"]["managementPolicies"]
    )
    assert "LateInitialize" in resources["ResourceGroup", "shop"]["spec"]["managementPolicies"]


def test_gke_initial_node_count_is_divided_among_zones(tmp_path):
    graph = render_documents(
        tmp_path, build_claim_yaml("minNodeCount: 4, version: 1.34", "google"), options=HUB_OPTIONS
    )
    pool = get_managed_resources(graph)["NodePool", "shop"]["spec"]["forProvider"]
    assert (pool["initialNodeCount"], pool["autoscaling"]["totalMinNodeCount"]) == (2, 4)
    assert "version" not in pool


def test_destroy_confirmation_id_is_unique_per_claim(tmp_path):
    claims = [
        build_claim_yaml(cloud="google", metadata=f"namespace: {namespace}") for namespace in "ab"
    ]

    graph = render_documents(tmp_path, *claims, options=HUB_OPTIONS)

    claim_ids = {
        graph[step_id]["metadata"]["annotations"]["crossboot/claim"]
        for step_id in graph.list_step_ids("Clu")
    }
    assert claim_ids == {"ClusterClaim/a/shop", "ClusterClaim/b/shop"}
    duplicate_claims = build_claim_yaml(), build_claim_yaml(cloud="azure", name="other")
    assert "spec.id: is already used by another claim" in get_render_errors(
        tmp_path, *duplicate_claims, options=HUB_OPTIONS
    )


def test_zones_outside_region_are_rejected(tmp_path):
    errors = get_render_errors(
        tmp_path, build_claim_yaml("zones: [eu-west-1a, eu-west-1b]"), options=HUB_OPTIONS
    )
    assert "spec.parameters.zones: must be two or more zones of us-east-1" in errors


def test_validate_reports_missing_hub_packages(tmp_path):
    def run_validate(*documents):
        return run_crossboot("validate", write_input_file(tmp_path, *documents), "--hub")

    missing_packages_result = run_validate(
        build_claim_yaml(), build_stack_yaml("AWSProviderStack", "providers: {eks: {}}")
    )
    no_providers_result = run_validate(build_claim_yaml(cloud="azure"))
    service = build_provider_yaml(
        "aks", f"{CONTRIB_REGISTRY}/provider-azure-containerservice:v2.7.0"
    )
    complete_result = run_validate(build_claim_yaml(cloud="azure"), service)

    assert (
        missing_packages_result.exit_code == 2
        and "needs provider-aws-ec2, provider-aws-iam on" in missing_packages_result.stderr
    )
    assert no_providers_result.exit_code == 0
    assert "provider-azure-containerservice, provider-family-azure" in no_providers_result.stderr
    assert (complete_result.exit_code, complete_result.stderr) == (0, "")


def test_child_inherits_creds_and_google_project_id_from_hub(tmp_path):
    crossplane_stack = build_stack_yaml("CrossplaneStack", "install: {namespace: xp}")

    child = render_child_graph(
        tmp_path, build_claim_yaml(GOOGLE_STORE_PARAMETERS, "google"), GCP_STACK, crossplane_stack
    )

    steps = {step.id: step for step in child.steps}
    assert steps["Secret/xp/key"].secrets == {"creds": SecretRef("hubSecret", "xp/key", "creds")}
    store = steps[f"{STORE_STEP_PREFIX}google"]
    assert store.manifest["spec"]["provider"]["gcpsm"]["projectID"] == "acme-1"
    assert "Secret/xp/key" in store.dependencies


def test_child_hub_does_not_provision_its_inherited_claim(tmp_path):
    profile_documents = build_claim_yaml(cloud="google", claim_id="grandchild")

    child = render_child_graph(
        tmp_path, build_claim_yaml(), profile_documents=[profile_documents], is_hub=True
    )

    assert [ref.name for ref in group_child_documents(child)] == ["grandchild"]
    assert "Namespace/dev" in {step.id for step in child.steps}
    assert not any("eks" in step.id for step in child.steps)
