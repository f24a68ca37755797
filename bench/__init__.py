"""Benchmarks crossboot and peer tools in the sandbox. `docs/performance.md` has the method."""
