"""Loaders get the rows of files, DataFrames and warehouses into DuckDB."""
