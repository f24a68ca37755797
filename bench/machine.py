"""Describes the machine on which a measure runs."""

import os
import platform
import re
from datetime import UTC, datetime
from pathlib import Path


def describe_machine() -> str:
    """Return today's date, the CPU, the memory size, the operating system and Python's version."""
    model_match = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    cpu_model = model_match[1] if model_match else platform.machine()
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{datetime.now(UTC):%Y-%m-%d}, {len(os.sched_getaffinity(0))} cores of {cpu_model}, "
        f"{gigabytes:.0f} GB, {platform.system()}, Python {platform.python_version()}"
    )
