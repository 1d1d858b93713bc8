"""Times Light beside its fastest peers: `python -m benchmarks [suite ...]`."""
