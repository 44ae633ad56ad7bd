"""The types that every layer shares, and the calendar. Nothing here does I/O or reads a clock."""
