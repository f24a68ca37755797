"""Contains one module per measure. Each defines `run_measure(settings) -> BenchmarkResult`."""
