"""The work that changes something: passes, ending alerts, renaming models, and reports."""
