"""The long-running process of `afterscore serve`."""
