"""Installs the whole example fleet sequentially from a shell script, with each tool's wait."""

import json

from bench.peers import script
from bench.peers.install_job import InstallCommands, InstallJob
from bench.peers.script import join_arguments
from bench.peers.tools import install_aws_cli, install_kubectl
from crossboot_sandbox.console.server import FakeConsole

LABEL = "script"
PACKAGE_KINDS = ("Provider", "Function")
CREATE_CLUSTER_MUTATION = (
    "mutation($attributes: ClusterAttributes!) "
    "{ createCluster(attributes: $attributes) { id deployToken } }"
)
PING_QUERY = "query($handle: String) { cluster(handle: $handle) { pingedAt } }"
AGENT_VALUES_FILTER = (
    ".data.createCluster | {clusterId: .id, secrets: {deployToken}, consoleUrl: $url}"
)


def prepare_commands(job: InstallJob) -> InstallCommands:
    lines = [*_build_aws_lines(job), *_build_crossplane_lines(job), *_build_console_lines(job)]
    command = script.write_script(job, lines)
    return InstallCommands(command, command, job.build_env(install_kubectl(), install_aws_cli()))


def _build_aws_lines(job: InstallJob) -> list[str]:
    [role], [addon], [identity] = map(job.list_specs, ("IamRole", "Addon", "PodIdentity"))
    role_option, cluster_option = (
        f"--role-name={role['name']}",
        f"--cluster-name={job.cluster.name}",
    )
    addon_option = f"--addon-name={addon['name']}"
    trust_option = f"--assume-role-policy-document={json.dumps(role['trust'])}"
    association_options = [
        f"--namespace={identity['namespace']}",
        f"--role-arn={identity['roleArn']}",
        f"--service-account={identity['serviceAccount']}",
    ]
    commands = [
        ["iam", "create-role", role_option, f"--path={role['path']}", trust_option],
        *(
            ["iam", "attach-role-policy", role_option, f"--policy-arn={arn}"]
            for arn in role["policyArns"]
        ),
        ["eks", "create-addon", cluster_option, addon_option],
        ["eks", "wait", "addon-active", cluster_option, addon_option],
        ["eks", "create-pod-identity-association", cluster_option, *association_options],
    ]
    return [join_arguments("aws", *arguments) for arguments in commands]


def _build_crossplane_lines(job: InstallJob) -> list[str]:
    [crossplane_release], manifests = job.list_specs("Release"), job.list_specs("Object")
    configs = [manifest for manifest in manifests if manifest["kind"].endswith("ProviderConfig")]
    other_manifests = [manifest for manifest in manifests if manifest not in configs]
    resources = [f"{kind.lower()}s.pkg.crossplane.io" for kind in PACKAGE_KINDS]
    crds = [f"crd/{name}" for name in (*resources, "deploymentruntimeconfigs.pkg.crossplane.io")]
    wait_command = ("kubectl", "wait", "--timeout=10m")
    return [
        f"{script.build_helm_line(job, crossplane_release)} --wait",
        join_arguments(*wait_command, "--for=create", "--for=condition=Established", *crds),
        script.build_apply_line(job, "packages", other_manifests),
        join_arguments(*wait_command, "--for=condition=Healthy", "--all", ",".join(resources)),
        script.build_apply_line(job, "configs", configs),
    ]


def _build_console_lines(job: InstallJob) -> list[str]:
    [console_cluster], [agent] = job.list_specs("ConsoleCluster"), job.list_specs("Agent")
    console, chart_path = job.sandbox.console, job.directory / "agent.tgz"
    attributes = {key: console_cluster[key] for key in ("name", "handle")}
    helm_command = ["helm", "upgrade", "--install", agent["name"], chart_path, "--wait"]
    install_pipeline = [
        _build_graphql_line(console, CREATE_CLUSTER_MUTATION, attributes=attributes),
        join_arguments("jq", "--arg", "url", f"{console.url}/ext/gql", AGENT_VALUES_FILTER),
        join_arguments(*helm_command, f"--namespace={agent['namespace']}", "--values=-"),
    ]
    ping_line = _build_graphql_line(console, PING_QUERY, handle=console_cluster["handle"])
    return [
        join_arguments("curl", "-fsS", "--output", chart_path, f"{console.url}/ext/v1/agent/chart"),
        " | ".join(install_pipeline),
        f"until {ping_line} | jq --exit-status .data.cluster.pingedAt; do sleep 1; done",
    ]


def _build_graphql_line(console: FakeConsole, query: str, **variables: object) -> str:
    headers = ["-H", f"Authorization: Token {console.token}"]
    headers += ["-H", "Content-Type: application/json"]
    body = json.dumps({"query": query, "variables": variables})
    return join_arguments("curl", "-fsS", *headers, "--data", body, f"{console.url}/gql")
