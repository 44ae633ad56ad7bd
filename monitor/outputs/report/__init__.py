"""The weekly report: what it says, how it looks, and when and where it is sent."""
