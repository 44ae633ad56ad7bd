"""The pages that `serve` shows to a browser."""
