"""The benchmarks and the demonstration, which run in the guest."""
