"""Seeded, simulated card traffic, for the demo, the tests and the benchmarks."""
