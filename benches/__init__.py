"""Benchmarks. Run them with scripts/bench; docs/performance.md holds the figures and the method."""
