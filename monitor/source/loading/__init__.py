"""Loaders, which get a model's two tables to where a dialect's SQL can count them.

    base.py        `Loader`, and `InPlace` for a database that counts its own rows
    duck.py        `DuckDBLoader`, which the other three extend
    frames.py      DataFrames; the shortest example
    warehouse.py   any database of SQLAlchemy's, over warehouse_connection.py
    files.py       files: file_listing.py finds them, formats.py reads them, nested.py follows paths
                   into their values, and rewriting.py adapts a user's SQL to them

`connection.loader_of` chooses among them, and imports only the one that it needs.
"""
