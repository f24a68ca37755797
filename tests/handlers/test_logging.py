"""The structured log lines of the functions."""

import json
from collections import defaultdict

from tests.support.table import put_raw_item


def test_every_log_line_has_the_request_id_and_the_cold_start_flag(simulated_fleet):
    simulated_fleet.enroll_clusters("a1")
    # This makes the library log a warning through its own logger.
    put_raw_item(simulated_fleet, "cluster", "unreadable", "{}")
    simulated_fleet.advance_clock(120)
    # The other lines are metrics, in CloudWatch's embedded format.
    lines = [
        line for line in map(json.loads, simulated_fleet.simulation.logs) if "_aws" not in line
    ]

    functions_by_request = defaultdict(set)
    for line in lines:
        assert isinstance(line["cold_start"], bool), line
        functions_by_request[line["function_request_id"]].add(line["function_name"])
    assert {tuple(names) for names in functions_by_request.values()} == {
        ("crossboot-discover",),
        ("crossboot-reconcile",),
        ("crossboot-sweep",),
    }
    warnings = [line for line in lines if line["message"].startswith("Skipping a cluster")]
    assert len({line["function_request_id"] for line in warnings}) == len(warnings) == 2
