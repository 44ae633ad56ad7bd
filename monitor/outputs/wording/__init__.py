"""The sentences that the terminal, the pages, the report and the gauges share."""
