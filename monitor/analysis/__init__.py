"""Every question that can be asked of the store, each answered with a typed result.

Whatever shows a metric, from the terminal to the gauges, only formats what this package returns.
"""
