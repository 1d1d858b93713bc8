"""Real servers on loopback, for tests, benchmarks and trying things out."""
