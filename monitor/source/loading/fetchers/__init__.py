"""Fetchers run statements on a database whose rows are copied, each through its own driver."""
