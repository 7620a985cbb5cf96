"""Benchmarks; each module runs as `python -m benchmarks.NAME DATA`. See docs/benchmarks.md."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("DLPRIO_BENCH_CACHE", Path.home() / ".cache" / "dlprio-benchmarks"))
