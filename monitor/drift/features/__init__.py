"""Whether a feature has changed by more than it normally does. This needs no labels."""
