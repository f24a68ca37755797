"""Calls the AWS CDK's kubectl handler as CloudFormation does: independent resources in parallel."""

import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from bench.peers.install_job import InstallCommands, InstallJob
from bench.peers.script import join_arguments, write_script
from bench.peers.tools import install_aws_cli, install_kubectl
from bench.process import run_command
from crossboot.clients.conda import get_cache_directory
from crossboot.values import Json

LABEL = "CDK kubectl handler"
CDK_REQUIREMENT = "aws-cdk-lib==2.275.0"
HANDLER_ARCHIVE_PATH = "package/custom-resource-handlers/dist/aws-eks-v2/kubectl-handler"
INVOKE_SCRIPT = "import index, json, sys; index.handler(json.load(open(sys.argv[1])), None)"


def install_tools() -> Path:
    """Install the handler in the user's cache, with the tools it runs, and return its directory."""
    install_kubectl()
    install_aws_cli()
    handler_directory = get_cache_directory() / "tools" / CDK_REQUIREMENT.replace("==", "-")
    if handler_directory.exists():
        return handler_directory
    with TemporaryDirectory(dir=handler_directory.parent) as directory:
        pip_download = [sys.executable, "-m", "pip", "download", "--no-deps", "--dest", directory]
        run_command([*pip_download, CDK_REQUIREMENT])
        with zipfile.ZipFile(next(Path(directory).glob("*.whl"))) as wheel:
            tarball = wheel.read(next(name for name in wheel.namelist() if name.endswith(".tgz")))
        with tarfile.open(fileobj=io.BytesIO(tarball)) as archive:
            prefix = f"{HANDLER_ARCHIVE_PATH}/"
            members = [member for member in archive if member.name.startswith(prefix)]
            archive.extractall(directory, members, filter="data")
        return Path(directory, HANDLER_ARCHIVE_PATH).rename(handler_directory)


def prepare_commands(job: InstallJob) -> InstallCommands:
    manifest_properties = {"Manifest": json.dumps(job.list_specs("Object")), "Overwrite": "true"}
    resources: list[tuple[str, Json]] = [("KubernetesResource", manifest_properties)]
    resources += [
        ("HelmChart", _build_chart_properties(job, release))
        for release in job.list_specs("Release")
    ]
    lines = []
    for index, (resource_type, properties) in enumerate(resources):
        event = {
            "ResourceType": f"Custom::AWSCDK-EKS-{resource_type}",
            "ResourceProperties": properties | {"ClusterName": job.cluster.name},
        }
        for request_type in ("Create", "Update"):
            request = event | {"RequestType": request_type}
            job.write_json_file(f"{index}-{request_type}.json", request)
        # Each instance of a Lambda function has a separate /tmp.
        output_variable = f"TEST_OUTDIR={mkdtemp(dir=job.directory)}"
        invocation = join_arguments(
            "env", output_variable, sys.executable, "-c", INVOKE_SCRIPT, job.directory / str(index)
        )
        lines += [f'{invocation}"-$1.json" &', "pids+=($!)"]
    command = write_script(job, [*lines, 'for pid in "${pids[@]}"; do wait "$pid"; done'])
    env = job.build_env(install_kubectl(), install_aws_cli()) | {"PYTHONPATH": str(install_tools())}
    return InstallCommands([*command, "Create"], [*command, "Update"], env)


def _build_chart_properties(job: InstallJob, release: Json) -> Json:
    return {
        "Release": release["name"],
        "Namespace": release["namespace"],
        "CreateNamespace": True,
        "Chart": job.build_chart_url(release),
        "Values": json.dumps(release["values"]),
    }
