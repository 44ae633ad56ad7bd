"""Gauges for Prometheus."""
