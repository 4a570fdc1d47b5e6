"""A real control plane on one machine, shared by the tests, the demo and the benchmarks."""
