"""This package finds the files of a table, and writes the SQL by which DuckDB reads them."""
