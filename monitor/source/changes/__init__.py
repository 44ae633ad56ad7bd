"""This package finds out, cheaply, which days of a source have changed since the last pass."""
