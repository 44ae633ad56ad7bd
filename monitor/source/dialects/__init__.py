"""Each dialect says how to connect to one kind of database, and how to write SQL for it."""
