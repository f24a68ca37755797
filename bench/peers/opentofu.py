"""Runs OpenTofu with local state, typed resources and no waits. `tofu init` is not timed."""

from collections import defaultdict
from pathlib import Path

from bench.peers.install_job import InstallCommands, InstallJob
from bench.process import Command, run_command
from crossboot.clients.conda import install_packages
from crossboot.values import Json

LABEL = "OpenTofu"
CONDA_SPECS = (
    "opentofu 1.11.*",
    "terraform-provider-helm 3.*",
    "terraform-provider-kubernetes 3.*",
)
# These are faster than kubernetes_manifest, which downloads the whole OpenAPI document.
RESOURCE_TYPE_BY_KIND = {
    "Namespace": "kubernetes_namespace_v1",
    "ConfigMap": "kubernetes_config_map_v1",
    "ServiceAccount": "kubernetes_service_account_v1",
}


def install_tools() -> Path:
    """Install OpenTofu and its providers, and return the directory that contains `tofu`."""
    return install_packages(*CONDA_SPECS)


def prepare_commands(job: InstallJob) -> InstallCommands:
    connection = {"config_path": str(job.cluster.kubeconfig)}
    providers = {"helm": {"kubernetes": connection}, "kubernetes": connection}
    sources = {name: {"source": f"registry.terraform.io/hashicorp/{name}"} for name in providers}
    configuration = {
        "terraform": {"required_providers": sources},
        "provider": providers,
        "resource": _build_resources(job),
    }
    job.write_json_file("main.tf.json", configuration)
    bin_directory, env = install_tools(), job.build_env()
    tofu: Command = [bin_directory / "tofu", f"-chdir={job.directory}"]
    run_command([*tofu, "init", f"-plugin-dir={bin_directory.with_name('plugins')}"], env)
    command = [*tofu, "apply", "-auto-approve", "-input=false"]
    return InstallCommands(command, command, env)


def _build_resources(job: InstallJob) -> Json:
    resources: dict[str, Json] = defaultdict(dict)
    for manifest in job.list_specs("Object"):
        metadata, resource_type = manifest["metadata"], RESOURCE_TYPE_BY_KIND[manifest["kind"]]
        arguments = {key: manifest[key] for key in manifest.keys() - {"apiVersion", "kind"}}
        dependency = _build_namespace_dependency(metadata.get("namespace"))
        resources[resource_type][metadata["name"]] = arguments | dependency
    for release in job.list_specs("Release"):
        values_path = job.write_json_file(f"{release['name']}.json", release["values"])
        resources["helm_release"][release["name"]] = {
            "name": release["name"],
            "namespace": release["namespace"],
            "chart": job.build_chart_url(release),
            "values": [f'${{file("{values_path.name}")}}'],
            "wait": False,
            **_build_namespace_dependency(release["namespace"]),
        }
    return resources


def _build_namespace_dependency(namespace: str | None) -> Json:
    if not namespace:
        return {}
    return {"depends_on": [f"{RESOURCE_TYPE_BY_KIND['Namespace']}.{namespace}"]}
