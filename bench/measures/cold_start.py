"""Compares importing each handler from the built layer with importing only its libraries."""

from statistics import median

from bench.process import Command, measure_command_seconds, run_command
from bench.result import BenchmarkResult, Target, build_maximum_target, format_duration
from bench.settings import Settings
from crossboot.clients.conda import install_packages
from crossboot_sandbox.deployment.emulator import PYTHON_RUNTIME_SPEC

# Prints the modules that `statement` loads from a file, in the order of their first import.
LIST_MODULES_SCRIPT = """
import sys
imported_names = []
class ImportRecorder:
    def find_spec(name, *_):
        imported_names.append(name)
sys.meta_path.insert(0, ImportRecorder)
{statement}
unique_names = dict.fromkeys(imported_names)
print(*(name for name in unique_names if hasattr(sys.modules.get(name), "__file__")))
"""


def run_measure(settings: Settings) -> BenchmarkResult:
    artifact = settings.resolve_artifact()
    python: Command = [install_packages(PYTHON_RUNTIME_SPEC, "pip") / "python", "-S", "-P", "-c"]
    table = [["Function", "Handler", "Libraries only", "Ratio", "crossboot modules of all modules"]]
    ratios, kubernetes_importers = {}, []
    samples: dict[str, list[float]] = {}
    for function in ("Reconcile", "Discover", "Sweep"):
        python_path = f"{artifact / function}:{artifact / 'Layer/python'}"
        env = {"PYTHONPATH": python_path, "PYTHONDONTWRITEBYTECODE": "1"}
        # The SDK is imported lazily, but every first invocation imports it.
        handler_import = f"import crossboot_handlers.{function.lower()}, botocore.session"
        script = LIST_MODULES_SCRIPT.format(statement=handler_import)
        modules = run_command([*python, script], env).split()
        libraries = [module for module in modules if not module.startswith("crossboot")]
        library_import = f"for name in {libraries}: __import__(name)"

        handler_samples = samples[function] = []
        library_samples = samples[f"{function}, libraries"] = []
        for _ in settings.get_repetitions(21):
            handler_samples.append(measure_command_seconds([*python, handler_import], env))
            library_samples.append(measure_command_seconds([*python, library_import], env))
        handler_seconds, library_seconds = median(handler_samples), median(library_samples)
        ratios[function] = handler_seconds / library_seconds
        table.append(
            [
                f"`{function}`",
                format_duration(handler_seconds),
                format_duration(library_seconds),
                f"{ratios[function]:.2f}x",
                f"{len(modules) - len(libraries)} of {len(modules)}",
            ]
        )
        if "kubernetes" in modules:
            kubernetes_importers.append(function)
    targets = [
        build_maximum_target(
            "Cold start of `Reconcile`, relative to its libraries", 1.2, ratios["Reconcile"]
        ),
        Target(
            description="Functions that import kubernetes",
            expected="not `Discover` or `Sweep`",
            measured=", ".join(kubernetes_importers) or "none",
            is_met=set(kubernetes_importers) <= {"Reconcile"},
        ),
    ]
    return BenchmarkResult(targets=targets, tables=[table], samples=samples)
