"""What the tests across packages, the chaos run and the benchmarks share."""
