"""Measures every command and trigger that no other measure covers, on small and large inputs."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import workloads
from bench.process import ProcessUsage, compute_median_usage, measure_command_usage
from bench.result import BenchmarkResult, format_duration
from bench.settings import Settings
from bench.simulated_fleet import load_event, start_simulated_fleet
from crossboot_sandbox.sandbox import Sandbox

KERBERUS_MODULE_TEMPLATE = """module "crossplane" {{
  source = "projectkerberus/crossplane/kerberus"
  crossplane_providers = {{
{providers}  }}
}}
"""
KERBERUS_PROVIDER_TEMPLATE = """    p{index} = <<-EOT
      apiVersion: pkg.crossplane.io/v1
      kind: Provider
      metadata: {{name: provider-p{index}}}
      spec: {{package: "xpkg.acme.example/acme/provider-p{index}:v1.0.0"}}
    EOT
"""


def run_measure(settings: Settings) -> BenchmarkResult:
    sizes = (10, 30 if settings.is_quick else 1000)
    tables = []
    for unit, measure_size in (
        ("objects or packages", partial(_measure_document_commands, settings)),
        ("clusters", _measure_fleet_commands),
    ):
        small, large = map(measure_size, sizes)
        header = ["", *(f"{size:,} {unit}" for size in sizes)]
        rows = [
            [label, _format_usage(small[label]), _format_usage(large[label])] for label in small
        ]
        tables.append([header, *rows])
    with TemporaryDirectory() as directory:
        rows = [
            [f"`{arguments[0]}`", _format_usage(measure_command_usage(*arguments))]
            for arguments in (["init", f"{directory}/fleet"], ["schema"], ["demo"])
        ]
    return BenchmarkResult(tables=[*tables, [["", "No input"], *rows]])


def _measure_document_commands(settings: Settings, document_count: int) -> dict[str, ProcessUsage]:
    def measure_median(*arguments: str | Path) -> ProcessUsage:
        return compute_median_usage(
            measure_command_usage(*arguments) for _ in settings.get_repetitions(1)
        )

    inputs = {
        "objects": workloads.build_objects(document_count),
        "packages": [workloads.CROSSPLANE_STACK, *workloads.build_packages(document_count)],
    }
    usages = {}
    with Sandbox() as sandbox:
        directories = {
            name: workloads.write_documents(sandbox.directory / name, documents)
            for name, documents in inputs.items()
        }
        for name, directory in directories.items():
            usages[f"`validate`, {name}"] = measure_median("validate", directory)
        for name, directory in directories.items():
            usages[f"`render`, {name}"] = measure_median("render", directory, "--cluster=dev-1")

        module_path = sandbox.directory / "main.tf"
        module_path.write_text(_build_kerberus_module(document_count))
        usages["`import`, packages"] = measure_median("import", module_path)

        kubeconfig = sandbox.create_cluster(eks=False).kubeconfig
        arguments = [str(directories["objects"]), f"--kubeconfig={kubeconfig}"]
        env = sandbox.subprocess_env
        measure_command_usage("apply", *arguments, env=env)
        usages["`remove`, objects"] = measure_command_usage("remove", *arguments, "--yes", env=env)
    return usages


def _build_kerberus_module(provider_count: int) -> str:
    providers = (KERBERUS_PROVIDER_TEMPLATE.format(index=index) for index in range(provider_count))
    return KERBERUS_MODULE_TEMPLATE.format(providers="".join(providers))


def _measure_fleet_commands(cluster_count: int) -> dict[str, ProcessUsage]:
    usages = {}
    with start_simulated_fleet(account_count=10, cluster_count=cluster_count) as fleet:
        fleet.measure_scan_usage()
        fleet.mark_clusters_ready()
        for command in ("status dev-0", "status -o json", "wait", "wait dev-0"):
            usages[f"`{command}`"] = fleet.measure_command_usage(*command.split())
        # `doctor` may warn, because the fleet has no Console and its rules have forwarded no event.
        usages["`doctor`"] = fleet.measure_command_usage("doctor", exit_codes=(0, 1))
        for command in ("retry", "retry dev-1", "pause", "resume", "let-go dev-2 --yes"):
            usages[f"`{command}`"] = fleet.measure_command_usage(*command.split())
        eks_event = fleet.clusters[0].eks.events.build_creation_succeeded()
        usages["`Discover`, one event"] = fleet.measure_function_usage("Discover", eks_event)
        fleet.write_objects(3)
        fleet.measure_command_usage("publish", fleet.directory, "--yes")
        usages["`Sweep`, a new revision"] = fleet.measure_function_usage(
            "Sweep", load_event("schedule")
        )
        usages["`rollback --yes`"] = fleet.measure_command_usage("rollback", "--yes")
    return usages


def _format_usage(usage: ProcessUsage) -> str:
    times = f"{format_duration(usage.elapsed_seconds)} ({format_duration(usage.cpu_seconds)} CPU)"
    calls = f", {usage.call_count:,.0f} calls" if usage.call_count else ""
    return f"{times}, {usage.peak_memory_mb:.0f} MB{calls}"
