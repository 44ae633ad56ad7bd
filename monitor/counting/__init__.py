"""Keeping a model's stored counts up to date with its source."""
