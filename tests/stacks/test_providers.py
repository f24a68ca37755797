"""Tests rendering the Crossplane, provider and function stacks."""

import json
import re

import pytest

from tests.support.rendering import (
    CLUSTER_OPTIONS,
    CONTRIB_REGISTRY,
    build_manifest_yaml,
    build_stack_yaml,
    get_render_errors,
    render_documents,
)

PROVIDER_STEP_PREFIX = "Provider.pkg.crossplane.io/"
RUNTIME_CONFIG_STEP_PREFIX = "DeploymentRuntimeConfig.pkg.crossplane.io/"
CROSSPLANE_STEP_ID = "Release/crossplane-system/crossplane"
NODE_POOL_STEP_ID = "NodePool.karpenter.sh/hops-crossplane"
AZURE_IDS = "subscriptionID: s-1, tenantID: t-1"


def get_runtime_pod_spec(graph, name):
    return graph[RUNTIME_CONFIG_STEP_PREFIX + name]["spec"]["deploymentTemplate"]["spec"][
        "template"
    ]["spec"]


def list_provider_config_ids(graph):
    return sorted(step_id for step_id in graph.steps if "ProviderConfig." in step_id)


def test_install_values_merge_over_defaults_and_override_all_values_replaces_them(tmp_path):
    spec = "{nodePool: {enabled: true}, install: {%s: {rbacManager: {replicas: 2}}}}"

    values = render_documents(tmp_path, build_stack_yaml("CrossplaneStack", spec % "values"))[
        CROSSPLANE_STEP_ID
    ]["values"]
    override_values = render_documents(
        tmp_path, build_stack_yaml("CrossplaneStack", spec % "overrideAllValues")
    )[CROSSPLANE_STEP_ID]["values"]

    assert values["rbacManager"]["replicas"] == 2
    assert values["rbacManager"]["nodeSelector"] == {"workload-type": "crossplane"}
    assert values["resourcesCrossplane"]["limits"]["memory"] == "3Gi"
    assert override_values == {"rbacManager": {"replicas": 2}}


@pytest.mark.parametrize(
    ("compute", "group"), [("auto", "eks.amazonaws.com"), ("karpenter", "karpenter.k8s.aws")]
)
def test_node_pool_matches_compute_type_and_precedes_crossplane(tmp_path, compute, group):
    crossplane_stack = build_stack_yaml("CrossplaneStack", "nodePool: {enabled: true}")

    graph = render_documents(tmp_path, crossplane_stack, options=("--compute", compute))

    node = graph[NODE_POOL_STEP_ID]["spec"]["template"]["spec"]
    assert (node["nodeClassRef"]["group"], node["nodeClassRef"]["name"]) == (group, "default")
    generation = {"key": f"{group}/instance-generation", "operator": "Gt", "values": ["3"]}
    assert generation in node["requirements"]
    assert graph.has_dependency(CROSSPLANE_STEP_ID, NODE_POOL_STEP_ID)


def test_unsupported_node_pool_and_its_placement_are_omitted(tmp_path):
    kinds = ("CrossplaneStack", "HelmProviderStack")
    documents = [build_stack_yaml(kind, "nodePool: {enabled: true}") for kind in kinds]

    graph = render_documents(tmp_path, *documents, options=(*CLUSTER_OPTIONS, "--compute", "nodes"))

    assert NODE_POOL_STEP_ID not in graph and "nodeSelector" not in graph.stdout
    assert "no NodePool" in graph.notes


def test_node_selector_does_not_add_node_pool_tolerations(tmp_path):
    spec = "scheduling: {nodeSelector: {disk: ssd}}"
    pod_spec = get_runtime_pod_spec(
        render_documents(tmp_path, build_stack_yaml("AWSProviderStack", spec)), "dev-1-aws"
    )
    assert pod_spec["nodeSelector"] == {"disk": "ssd"} and "tolerations" not in pod_spec


def test_services_inherit_family_version_and_runtime_config(tmp_path):
    spec = """
        providerConfigName: mine
        package: {version: v2.6.0}
        runtimeConfig: {requestsCpu: 70m}
        providers:
          iam:
          sqs: {enabled: false}
          ec2: {runtimeConfig: {memory: 1Gi}}
    """

    graph = render_documents(tmp_path, build_stack_yaml("AWSProviderStack", spec))

    iam = graph[f"{PROVIDER_STEP_PREFIX}crossplane-contrib-provider-aws-iam"]["spec"]
    assert iam["package"] == f"{CONTRIB_REGISTRY}/provider-aws-iam:v2.6.0"
    assert iam["runtimeConfigRef"] == {"name": "dev-1-aws"}
    assert len(graph.list_step_ids(PROVIDER_STEP_PREFIX)) == 3
    assert get_runtime_pod_spec(graph, "mine-aws-ec2")["containers"][0]["resources"] == {
        "requests": {"cpu": "70m", "memory": "256Mi"},
        "limits": {"memory": "1Gi"},
    }
    assert "no policies" in graph.notes and "AdministratorAccess" not in graph.stdout


@pytest.mark.parametrize(
    ("spec", "compute", "source", "kinds"),
    [
        ("{}", "auto", "PodIdentity", {"IamRole", "PodIdentity"}),
        ("{}", "nodes", "PodIdentity", {"IamRole", "PodIdentity", "Addon"}),
        ("{}", "fargate", "IRSA", {"IamRole", "OidcProvider"}),
        ("source: IRSA", "auto", "IRSA", {"IamRole", "OidcProvider"}),
        ("secretName: keys", "nodes", "Secret", set()),
    ],
)
def test_aws_credentials_source_matches_compute_type(tmp_path, spec, compute, source, kinds):
    options = (*CLUSTER_OPTIONS, "--compute", compute)

    graph = render_documents(tmp_path, build_stack_yaml("AWSProviderStack", spec), options=options)

    config = graph["ClusterProviderConfig.aws.m.upbound.io/default"]
    assert config["spec"]["credentials"]["source"] == source
    step_kinds = {step["kind"] for step in graph.steps.values()}
    assert step_kinds - {"Object", "Prerequisite", "PodCredentials"} == kinds


def test_eks_name_is_normalized_to_valid_kubernetes_name(tmp_path):
    options = ("--cluster", "Prod_EKS" + "x" * 80, *CLUSTER_OPTIONS[2:])
    graph = render_documents(tmp_path, build_stack_yaml("AWSProviderStack"), options=options)
    names = [
        step["spec"]["metadata"]["name"]
        for step in graph.steps.values()
        if step["kind"] == "Object"
    ]
    assert names and all(re.fullmatch("[a-z0-9-]{1,63}", name) for name in names)


def test_legacy_package_version_gets_only_cluster_scoped_configs(tmp_path):
    graph = render_documents(
        tmp_path, build_stack_yaml("HelmProviderStack", "package: {version: v0.21.0}")
    )
    assert list_provider_config_ids(graph) == [
        f"ProviderConfig.helm.crossplane.io/{name}" for name in ("default", "dev-1")
    ]


def test_provider_config_manifest_overrides_generated_config(tmp_path):
    spec = {"credentials": {"source": "None"}}
    manifest = build_manifest_yaml(
        "helm.m.crossplane.io/v1beta1", "ClusterProviderConfig", "default", spec=spec
    )
    graph = render_documents(tmp_path, build_stack_yaml("HelmProviderStack"), manifest)
    assert graph["ClusterProviderConfig.helm.m.crossplane.io/default"]["spec"] == spec


def test_saas_providers_use_crossplane_namespace_and_need_secret_name_for_configs(tmp_path):
    graph = render_documents(
        tmp_path,
        build_stack_yaml("CrossplaneStack", "install: {namespace: xp}"),
        build_stack_yaml(
            "GitHubProviderStack", "{clusterName: office, githubOrg: acme, secretName: git}"
        ),
        build_stack_yaml("ListmonkProviderStack", "secretName: mail"),
        build_stack_yaml("OpenPanelProviderStack"),
        build_stack_yaml("ZitadelProviderStack"),
        options=(),
    )

    accounts = ("office-github", "office-listmonk", "office-openpanel", "zitadel")
    assert graph.list_step_ids("ServiceAccount/") == [
        f"ServiceAccount/xp/{name}" for name in accounts
    ]
    assert f"{PROVIDER_STEP_PREFIX}hops-ops-provider-openpanel" in graph
    assert get_runtime_pod_spec(graph, "office-github")["containers"][0]["env"] == [
        {"name": "GITHUB_OWNER", "value": "acme"}
    ]
    assert list_provider_config_ids(graph) == [
        "ClusterProviderConfig.github.m.upbound.io/default",
        "ClusterProviderConfig.github.m.upbound.io/github",
        "ClusterProviderConfig.listmonk.m.crossplane.io/default",
        "ClusterProviderConfig.listmonk.m.crossplane.io/listmonk",
    ]
    (external_secret,) = graph.list_step_ids("ExternalSecret")
    assert graph[external_secret]["apiVersion"] == "external-secrets.io/v1"
    assert graph[external_secret]["spec"]["data"] == [
        {"secretKey": "credentials", "remoteRef": {"key": "github-provider-token"}}
    ]
    assert graph.has_dependency(list_provider_config_ids(graph)[0], external_secret)
    assert graph.has_dependency(list_provider_config_ids(graph)[2], "Prerequisite/Secret/xp/mail")


def test_namespaced_config_is_created_when_secret_is_in_same_namespace(tmp_path):
    spec = "{secretName: mail, secretNamespace: team, providerConfigNamespace: team}"
    graph = render_documents(tmp_path, build_stack_yaml("ListmonkProviderStack", spec))
    assert "ProviderConfig.listmonk.m.crossplane.io/team/listmonk" in graph


def test_secret_stack_replaces_external_secret(tmp_path):
    graph = render_documents(
        tmp_path,
        build_stack_yaml("GitHubProviderStack", "secretName: git"),
        build_stack_yaml("SecretStack", "data: {credentials: {ssm: /git}}", "git"),
    )
    assert not graph.list_step_ids("ExternalSecret") and not graph.list_step_ids(
        "Prerequisite/Secret"
    )
    assert graph.has_dependency(list_provider_config_ids(graph)[0], "Secret/crossplane-system/git")


def test_github_app_template_renders_provider_credentials_json(tmp_path):
    spec = "{githubOrg: acme, secretName: git, externalSecret: {githubApp: {appIdKey: ID}}}"
    remote = {"ID": "7", "GH_APP_INSTALLATION_ID": "8", "GH_APP_KEY": 'two\n"lines"'}

    graph = render_documents(tmp_path, build_stack_yaml("GitHubProviderStack", spec))

    external_secret = graph["ExternalSecret.external-secrets.io/crossplane-system/git"]["spec"]
    parts = {
        entry["secretKey"]: remote[entry["remoteRef"]["property"]]
        for entry in external_secret["data"]
    }
    template = external_secret["target"]["template"]["data"]["credentials"]
    rendered_template = re.sub(
        r"\{\{ \.(\w+) \| toJson }}", lambda match: json.dumps(parts[match[1]]), template
    )
    assert json.loads(rendered_template) == {
        "owner": "acme",
        "app_auth": [{"id": "7", "installation_id": "8", "pem_file": 'two\n"lines"'}],
    }


def test_azure_fields_are_set_on_legacy_and_namespaced_configs(tmp_path):
    spec = f"{{credentials: {{source: UserAssignedManagedIdentity}}, {AZURE_IDS}, clientID: c-1}}"

    graph = render_documents(tmp_path, build_stack_yaml("AzureProviderStack", spec))

    assert list_provider_config_ids(graph) == [
        "ClusterProviderConfig.azure.m.upbound.io/default",
        "ProviderConfig.azure.m.upbound.io/dev-1",
        "ProviderConfig.azure.upbound.io/default",
        "ProviderConfig.azure.upbound.io/dev-1",
    ]
    for step_id in list_provider_config_ids(graph):
        assert graph[step_id]["spec"] == {
            "credentials": {"source": "UserAssignedManagedIdentity"},
            "subscriptionID": "s-1",
            "tenantID": "t-1",
            "clientID": "c-1",
        }
    assert "azure.workload.identity" not in graph.stdout


def test_gke_workload_identity_annotates_the_service_account(tmp_path):
    spec = "{projectID: p, credentials: {source: InjectedIdentity}, serviceAccount: a@p.example}"
    graph = render_documents(tmp_path, build_stack_yaml("GCPProviderStack", spec))
    annotations = graph["ServiceAccount/crossplane-system/dev-1-gcp"]["metadata"]["annotations"]
    assert annotations == {"iam.gke.io/gcp-service-account": "a@p.example"}


@pytest.mark.parametrize(
    ("kind", "spec", "message"),
    [
        (
            "Azure",
            f"{{credentials: {{source: OIDCTokenFile}}, {AZURE_IDS}}}",
            "spec.clientID: is required",
        ),
        ("Azure", "credentials: {source: Secret}", "spec.credentials.secretRef: is required"),
        ("Azure", "{credentials: {source: Secret}, clientId: c}", 'Did you mean "clientID"?'),
        ("Azure", "{credentials: {source: Secret}, tenantID: ENTER ID}", "is a placeholder"),
        ("GCP", "credentials: {source: Secret}", "spec.projectID: is required"),
        ("GCP", "{projectID: p, credentials: {source: InjectedIdentity}}", "spec.serviceAccount"),
        ("AWS", "source: Secret", "spec.secretName: is required"),
        ("AWS", "aws: {policyArns: ['arn:aws:iam::<ACCOUNT>:policy/x']}", "is a placeholder"),
        ("AWS", "{secretName: s, aws: {policyArns: ['arn:aws:iam::aws:policy/x']}}", "no role"),
        ("GitHub", "{secretName: s, externalSecret: {githubApp: {}}}", "githubOrg: is required"),
        ("GitHub", "{secretName: s, externalSecret: {targetKey: k}}", "must equal secretKey"),
    ],
)
def test_invalid_credentials_are_rejected(tmp_path, kind, spec, message):
    assert message in get_render_errors(tmp_path, build_stack_yaml(f"{kind}ProviderStack", spec))


def test_functions_map_replaces_default(tmp_path):
    functions = "functions: {any: {package: r.example/acme/function-kcl, version: v1}}"
    default = render_documents(tmp_path, build_stack_yaml("FunctionsStack")).list_step_ids(
        "Function."
    )
    assert default == ["Function.pkg.crossplane.io/crossplane-contrib-function-auto-ready"]
    custom_ids = render_documents(
        tmp_path, build_stack_yaml("FunctionsStack", functions)
    ).list_step_ids("Function.")
    assert custom_ids == ["Function.pkg.crossplane.io/acme-function-kcl"]
    errors = get_render_errors(tmp_path, build_stack_yaml("FunctionsStack", "functions: {any: {}}"))
    assert "spec.functions.any.package: is required" in errors


def test_all_in_one_stack_renders_same_steps_as_separate_stacks(tmp_path):
    legacy_spec = """
        tags: {owner: acme}
        aws: {rolePrefix: x-}
        nodePool: {enabled: true}
        providers:
          aws: {runtimeConfig: {requestsMemory: 700Mi}, providers: {sns: {}}}
          helm: {enabled: false}
          github: {enabled: true, githubOrg: acme}
        functions: {autoReady: true}
    """
    shared = "tags: {owner: acme}, nodePool: {enabled: true}"
    aws = "aws: {rolePrefix: x-}, runtimeConfig: {requestsMemory: 700Mi}, providers: {sns: {}}"
    separate_stacks = (
        build_stack_yaml("CrossplaneStack", "nodePool: {enabled: true}"),
        build_stack_yaml("AWSProviderStack", f"{{{shared}, {aws}}}"),
        build_stack_yaml("KubernetesProviderStack", f"{{{shared}}}"),
        build_stack_yaml("GitHubProviderStack", f"{{{shared}, githubOrg: acme}}"),
        build_stack_yaml("FunctionsStack", f"{{{shared}}}"),
    )
    assert (
        render_documents(tmp_path, build_stack_yaml("CrossplaneStack", legacy_spec)).steps
        == render_documents(tmp_path, *separate_stacks).steps
    )


def test_false_disables_component_in_legacy_format(tmp_path):
    legacy_spec = (
        "{providers: {aws: false, helm: false, kubernetes: no}, functions: {autoReady: false}}"
    )
    assert not render_documents(
        tmp_path, build_stack_yaml("CrossplaneStack", legacy_spec)
    ).list_step_ids(("Provider", "Function"))
    assert not render_documents(
        tmp_path, build_stack_yaml("HelmProviderStack", "providers: {helm: false}")
    ).steps


def test_top_level_fields_override_legacy_nested_fields(tmp_path):
    spec = """
        runtimeConfig: {requestsCpu: 1}
        providers: {helm: {runtimeConfig: {requestsCpu: 2, requestsMemory: 3Gi}}}
    """
    container = get_runtime_pod_spec(
        render_documents(tmp_path, build_stack_yaml("HelmProviderStack", spec)), "dev-1-helm"
    )["containers"]
    assert container[0]["resources"]["requests"] == {"cpu": "1", "memory": "3Gi"}


def test_misspelled_provider_in_all_in_one_stack_gets_suggestion(tmp_path):
    errors = get_render_errors(
        tmp_path, build_stack_yaml("CrossplaneStack", "providers: {hlem: {enabled: false}}")
    )
    assert errors == 'in.yaml:5: spec.providers.hlem: unknown field. Did you mean "helm"?\n'
