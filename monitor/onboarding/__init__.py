"""Writing a first config from a user's tables, and testing a config against them."""
