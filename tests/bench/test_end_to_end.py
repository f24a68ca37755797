from bench.measures.end_to_end import find_critical_path
from crossboot_sandbox.delays import Delays


def build_step(step_id, step_kind, *dependencies, **spec):
    return {"id": step_id, "kind": step_kind, "needs": dependencies, "spec": spec}


def test_critical_path_sums_sequential_delays_but_not_parallel_delays():
    steps = [
        build_step("addon", "Addon"),
        build_step("crossplane", "Release"),
        build_step("agent", "Agent"),
        build_step("runtime", "Object", "crossplane"),
        build_step("provider", "Object", "addon", "runtime", kind="Provider"),
    ]
    delays = Delays(pod=15, package=20, addon=10, ping=10)
    assert find_critical_path(steps, delays) == (50, ["crossplane", "provider"])
    assert find_critical_path(steps, Delays(pod=1, ping=9)) == (10, ["agent"])
