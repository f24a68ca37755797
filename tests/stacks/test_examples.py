"""Tests that image_config example converges in one `apply` and creates the expected resources."""

import base64
import json

import pytest

from tests.support.cli import EXAMPLES_DIRECTORY, run_crossboot, write_yaml_files
from tests.support.rendering import build_stack_yaml, write_input_file

PACKAGE_API_VERSION = "pkg.crossplane.io/v1"


def run_apply(path, cluster, *options):
    target = ("--kubeconfig", cluster.kubeconfig, "--cluster", cluster.name)
    if cluster.eks:
        target = ("--eks", cluster.name)
    result = run_crossboot("apply", path, *target, *options, "--timeout", 120, "-o", "json")
    assert result.exit_code == 0 and result.json["phase"] == "Ready", result
    return result


def create_aws_secrets(sandbox, secrets=(), parameters=()):
    for name, value in dict(secrets).items():
        sandbox.aws.get_client("secretsmanager").create_secret(
            Name=name, SecretString=json.dumps(value)
        )
    for name, value in dict(parameters).items():
        sandbox.aws.get_client("ssm").put_parameter(Name=name, Value=value, Type="SecureString")


def read_secret(cluster, name, namespace):
    data = cluster.api.get_object("v1", "Secret", name, namespace)["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def list_healthy_packages(cluster, kind="Provider"):
    return {
        package["metadata"]["name"].removeprefix("crossplane-contrib-")
        for package in cluster.api.list_objects(PACKAGE_API_VERSION, kind)
        if any(
            (condition["type"], condition["status"]) == ("Healthy", "True")
            for condition in package["status"]["conditions"]
        )
    }


def get_provider_pod(cluster, provider, namespace):
    pods = cluster.api.list_objects("v1", "Pod", namespace)
    (pod,) = (pod for pod in pods if provider in pod["metadata"]["name"])
    return pod


def build_managed_resource_yaml(api_version, kind, name, namespace="default", **spec):
    metadata = {"name": name} | ({"namespace": namespace} if ".m." in api_version else {})
    return json.dumps({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})


def test_hops_ops_stacks_converge_and_their_configs_work(sandbox, cluster, tmp_path):
    names = ("github", "listmonk", "openpanel", "zitadel")
    create_aws_secrets(
        sandbox, {f"crossplane/{name}": {"token": f"made-up-{name}"} for name in names}
    )
    config = {"kind": "ClusterProviderConfig", "name": "github"}
    resources = write_input_file(
        tmp_path,
        build_managed_resource_yaml(
            "repo.github.m.upbound.io/v1beta1", "Repository", "site", providerConfigRef=config
        ),
        build_managed_resource_yaml(
            "s3.aws.m.upbound.io/v1beta1", "Bucket", "logs", forProvider={}
        ),
    )

    run_apply(EXAMPLES_DIRECTORY / "hops-ops", cluster, resources)

    assert list_healthy_packages(cluster) == {
        *("provider-family-aws", "provider-aws-s3", "provider-helm", "provider-kubernetes"),
        *("provider-upjet-github", "provider-upjet-zitadel"),
        *("hops-ops-provider-listmonk", "hops-ops-provider-openpanel"),
    }
    assert list_healthy_packages(cluster, "Function") == {
        "function-auto-ready",
        "function-patch-and-transform",
    }
    assert set(sandbox.cloud.resources) == {
        ("repo.github.Repository", "site"),
        ("s3.aws.Bucket", "logs"),
    }
    for name in names[1:]:
        provider_config = cluster.api.get_object(
            f"{name}.m.crossplane.io/v1beta1", "ClusterProviderConfig", name
        )
        expected_ref = {"name": "logins", "namespace": "crossplane-system", "key": name}
        assert provider_config["spec"]["credentials"]["secretRef"] == expected_ref
        assert f"made-up-{name}" in read_secret(cluster, "logins", "crossplane-system")[name]
    helm = cluster.find_pod_role_arn(
        get_provider_pod(cluster, "provider-helm", "crossplane-system")
    )
    policy = sandbox.aws.get_client("iam").get_role_policy(
        RoleName=helm.rpartition("/")[2], PolicyName="pull-ecr-charts"
    )
    assert policy["PolicyDocument"]["Statement"][1]["Resource"] == [
        "arn:aws:ecr:eu-west-1:111122223333:repository/charts/*"
    ]
    s3 = get_provider_pod(cluster, "provider-aws-s3", "crossplane-system")
    assert s3["spec"]["nodeSelector"] == {"workload-type": "crossplane"}
    assert s3["spec"]["containers"][0]["resources"]["requests"]["memory"] == "512Mi"


def test_aks_tutorial_converges_in_one_apply(sandbox):
    cluster = sandbox.create_cluster("aks-1", eks=False)

    run_apply(EXAMPLES_DIRECTORY / "aks-tutorial", cluster)

    assert cluster.api.get_object("apps/v1", "Deployment", "crossplane", "upbound-system")
    assert set(sandbox.cloud.resources) == {
        ("azure.ResourceGroup", "shop"),
        ("network.azure.VirtualNetwork", "shop"),
    }
    second_result = run_apply(EXAMPLES_DIRECTORY / "aks-tutorial", cluster)
    assert {step["action"] for step in second_result.steps.values()} == {"unchanged"}


def test_imported_kerberus_module_converges(sandbox, monkeypatch):
    cluster = sandbox.create_cluster("kind", eks=False)
    monkeypatch.setenv("AWS_CREDS_CREDENTIALS", "[default]\naws_access_key_id = made-up\n")
    monkeypatch.chdir(EXAMPLES_DIRECTORY / "kerberus")
    assert (
        run_crossboot("import", "main.tf").stdout
        == (EXAMPLES_DIRECTORY / "kerberus/imported.yaml").read_text()
    )

    run_apply(".", cluster)

    crossplane = cluster.api.get_object("apps/v1", "Deployment", "crossplane", "control-plane")
    assert crossplane["status"]["readyReplicas"] == 2
    assert crossplane["spec"]["template"]["spec"]["containers"][0]["image"].endswith(":v2.2.1")
    assert "provider-aws-s3" in list_healthy_packages(cluster)
    assert read_secret(cluster, "aws-creds", "control-plane") == {
        "credentials": "[default]\naws_access_key_id = made-up\n"
    }


def test_cloud_providers_converge_outside_eks_with_legacy_and_namespaced_configs(
    sandbox, monkeypatch, tmp_path
):
    cluster = sandbox.create_cluster("any", eks=False)
    monkeypatch.setenv("GCP_KEY", sandbox.google_key)
    monkeypatch.setenv("AWS_CREDS", "[default]\naws_access_key_id = made-up\n")
    resources = write_input_file(
        tmp_path,
        build_managed_resource_yaml(
            "storage.azure.upbound.io/v1beta1", "Account", "legacy", forProvider={}
        ),
        build_managed_resource_yaml(
            "storage.azure.m.upbound.io/v1beta1", "Account", "modern", forProvider={}
        ),
        build_managed_resource_yaml(
            "storage.gcp.upbound.io/v1beta1", "Bucket", "legacy", forProvider={}
        ),
        build_managed_resource_yaml(
            "storage.gcp.m.upbound.io/v1beta1", "Bucket", "modern", forProvider={}
        ),
        build_managed_resource_yaml(
            "s3.aws.m.upbound.io/v1beta1", "Bucket", "modern", forProvider={}
        ),
    )

    run_apply(EXAMPLES_DIRECTORY / "clouds", cluster, resources)

    assert len(sandbox.cloud.resources) == 5
    assert cluster.api.get_object("v1", "Namespace", "crossplane-system") is None
    pod = get_provider_pod(cluster, "provider-azure-storage", "upbound-system")
    assert pod["metadata"]["labels"]["azure.workload.identity/use"] == "true"
    account = cluster.api.get_object(
        "v1", "ServiceAccount", pod["spec"]["serviceAccountName"], "upbound-system"
    )
    client = account["metadata"]["annotations"]["azure.workload.identity/client-id"]
    assert client == "0c11e270-0000-4000-8000-000000000001"


def test_claim_installs_apps_without_creating_cluster(sandbox, cluster, tmp_path):
    reader, database = {"id": "made-up-id", "secret": "made-up-key"}, {"password": "made-up-word"}
    create_aws_secrets(
        sandbox,
        {"shop/reader": reader, "shop/database": database, "github-provider-token": {"token": "t"}},
        {"/dynatrace/api-token": "made-up-token"},
    )
    github = "{secretName: github, externalSecret: {secretStoreName: aws}}"
    github_stack = write_input_file(tmp_path, build_stack_yaml("GitHubProviderStack", github))

    run_apply(EXAMPLES_DIRECTORY / "claim", cluster, github_stack)

    ready_namespaces = {
        deployment["metadata"]["namespace"]
        for deployment in cluster.api.list_objects("apps/v1", "Deployment")
        if deployment["status"].get("readyReplicas")
    }
    assert ready_namespaces >= {
        *("crossplane-system", "traefik", "dapr-system"),
        *("argocd", "dynatrace", "external-secrets"),
    }
    assert read_secret(cluster, "database", "shop") == database
    assert read_secret(cluster, "github", "crossplane-system") == {"credentials": '{"token": "t"}'}
    dynakube = cluster.api.get_object("dynatrace.com/v1beta5", "DynaKube", "shop", "dynatrace")
    assert dynakube["status"]["phase"] == "Running"
    application = cluster.api.get_object("argoproj.io/v1alpha1", "Application", "apps", "argocd")
    assert application["spec"]["source"]["repoURL"] == "https://git.acme.example/shop/deploy"
    assert [existing.name for existing in sandbox.clusters] == ["dev-1"]


@pytest.mark.soak
def test_azure_and_google_stores_identities_and_registry_mirror_converge(sandbox, tmp_path):
    """Verify the rendered fields against the upstream CRDs."""
    cluster = sandbox.create_cluster("any", eks=False)
    sandbox.remote_secrets.update(
        vault='{"from": "azure"}',
        manager='{"from": "google"}',
        app='{"GH_APP_ID": "1", "GH_APP_INSTALLATION_ID": "2", "GH_APP_KEY": "made-up-pem"}',
    )
    directory = write_yaml_files(
        tmp_path,
        crossplane=build_stack_yaml(
            "CrossplaneStack", "registries: [{mirror: mirror.acme.example/xpkg, pullSecret: pull}]"
        ),
        pull=build_stack_yaml(
            "SecretStack",
            "{type: kubernetes.io/dockerconfigjson, data: {.dockerconfigjson: '{\"auths\": {}}'}}",
            "pull",
        ),
        key=build_stack_yaml("SecretStack", "data: {creds: made-up-key}", "gcp-creds"),
        gcp=build_stack_yaml(
            "GCPProviderStack",
            """
            projectID: acme-platform
            serviceAccount: pods@acme-platform.iam.gserviceaccount.com
            packagePullSecrets: [pull]
            credentials:
              source: ImpersonateServiceAccount
              impersonateServiceAccount: {name: admin@acme-platform.iam.gserviceaccount.com}
            """,
        ),
        azure=build_stack_yaml(
            "AzureProviderStack",
            "credentials: {source: SystemAssignedManagedIdentity}\nsubscriptionID: s\ntenantID: t",
        ),
        github=build_stack_yaml(
            "GitHubProviderStack",
            """
            githubOrg: acme
            secretName: app
            externalSecret: {remoteKey: app, secretStoreName: google, githubApp: {}}
            """,
        ),
        on_azure=build_stack_yaml(
            "AppsStack",
            """
            provider: azure
            apps:
              openfunction: {enabled: true}
              externalSecrets:
                enabled: true
                store: true
                azureVaultUrl: https://acme.vault.example
                secrets: [{fromSecret: vault, toSecret: vault, toNamespace: web}]
            """,
            "azure",
        ),
        on_google=build_stack_yaml(
            "AppsStack",
            """
            provider: google
            creds: {name: gcp-creds}
            apps:
              externalSecrets:
                enabled: true
                store: true
                secrets: [{fromSecret: manager, toSecret: manager, toNamespace: web}]
            """,
            "google",
        ),
    )

    run_apply(directory, cluster)

    assert read_secret(cluster, "vault", "web") == {"from": "azure"}
    assert read_secret(cluster, "manager", "web") == {"from": "google"}
    google = cluster.api.get_object("external-secrets.io/v1", "ClusterSecretStore", "google")
    assert google["spec"]["provider"]["gcpsm"]["projectID"] == "acme-platform"
    assert cluster.api.list_objects("apps/v1", "Deployment", "openfunction")
    pull_secret_config, mirror = (
        image_config["spec"]
        for image_config in cluster.api.list_objects("pkg.crossplane.io/v1beta1", "ImageConfig")
    )
    assert mirror["matchImages"][0]["prefix"] == "xpkg.crossplane.io"
    assert mirror["rewriteImage"] == {"prefix": "mirror.acme.example/xpkg"}
    assert pull_secret_config["matchImages"][0]["prefix"] == "mirror.acme.example/xpkg"
    assert pull_secret_config["registry"]["authentication"]["pullSecretRef"] == {"name": "pull"}
    family = cluster.api.get_object(
        PACKAGE_API_VERSION, "Provider", "crossplane-contrib-provider-family-gcp"
    )
    assert family["spec"]["packagePullSecrets"] == [{"name": "pull"}]
