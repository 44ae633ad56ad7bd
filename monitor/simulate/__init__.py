"""This package simulates seeded card traffic, for the demo, the tests and the benchmarks."""
