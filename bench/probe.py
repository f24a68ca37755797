"""Runs a command or a Lambda handler in this process, and writes its resource usage as JSON.

    probe.py OUTPUT_FILE command ARGUMENT...
    probe.py OUTPUT_FILE handler MODULE.FUNCTION EVENT...

A handler's times exclude its imports, which the `cold_start` measure covers.
"""

import http.client
import importlib
import json
import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace

# Powertools' logger reads the first four attributes.
LAMBDA_CONTEXT = SimpleNamespace(
    function_name="bench",
    invoked_function_arn="arn:aws:lambda:eu-west-1:111122223333:function:bench",
    memory_limit_in_mb="1024",
    aws_request_id="bench",
    get_remaining_time_in_millis=lambda: 900_000,
)


def main(output_file: str, mode: str, *arguments: str) -> None:
    requested_hosts = record_http_requests()
    usage, initial_cpu_seconds = {}, 0.0
    try:
        if mode == "command":
            sys.argv = ["crossboot", *arguments]
            importlib.import_module("crossboot_cli.main").main()
        else:
            module_name, _, function_name = arguments[0].rpartition(".")
            handler = getattr(importlib.import_module(module_name), function_name)
            started_at, initial_cpu_seconds = time.perf_counter(), time.process_time()
            for event in arguments[1:]:
                handler(json.loads(event), LAMBDA_CONTEXT)
            usage["elapsed_seconds"] = time.perf_counter() - started_at
    finally:
        usage |= {
            "cpu_seconds": time.process_time() - initial_cpu_seconds,
            "peak_memory_mb": read_peak_memory_mb(),
            "call_count": len(requested_hosts),
        }
        Path(output_file).write_text(json.dumps(usage))


def record_http_requests() -> list[str]:
    """Return a list to which every later HTTP request, from any thread, appends its host."""
    requested_hosts: list[str] = []
    get_response = http.client.HTTPConnection.getresponse

    def record_request(connection: http.client.HTTPConnection) -> http.client.HTTPResponse:
        requested_hosts.append(connection.host)
        return get_response(connection)

    http.client.HTTPConnection.getresponse = record_request  # type: ignore[assignment]
    return requested_hosts


def read_peak_memory_mb() -> float:
    # The peak that getrusage reports includes that of the parent process.
    [peak_kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(peak_kilobytes) / 1024


if __name__ == "__main__":
    main(*sys.argv[1:])
