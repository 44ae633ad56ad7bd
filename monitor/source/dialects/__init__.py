"""A dialect for each database that counts its own rows: how to connect to it, and its SQL."""
