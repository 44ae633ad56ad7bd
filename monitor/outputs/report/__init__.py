"""The weekly report's wording and looks, as an HTML page, a mail and a chat message."""
