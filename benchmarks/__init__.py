"""Benchmarks; each module runs as `python -m benchmarks.NAME DATA`. See docs/benchmarks.md."""
