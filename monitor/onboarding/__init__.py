"""This package writes a first config from a user's tables, and tests a config against them."""
