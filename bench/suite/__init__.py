"""The benchmark suite. `scripts/bench` starts it, and docs/benchmarks.md gives its method."""
