"""How each kind of database is connected to, and how it spells what we ask of it."""
