"""Following a small source: read every row on every pass, and give each day a checksum.

Any change to a day's predictions or labels changes its checksum, so the day is recounted.
"""

from dataclasses import replace

from monitor.core.scans import ChangeScan
from monitor.core.table import Table
from monitor.counting.strategy import Changes, ScanContext, Strategy
from monitor.source import buckets
from monitor.source.census import Census, all_labels_by_prediction, count_labels, count_predictions


class FullScan(Strategy):
    def scan(self) -> Changes:
        now = self.context.now
        census = self.context.census
        checksum = not self.context.once
        if checksum and not census.has_checksums:
            _, days = count_predictions(self.source, now, checksum=True)
            census = replace(census, days=days)
        labels = all_labels_by_prediction(self.source, now, checksum=checksum)
        return Changes(scan_with_checksums(self.context, census, labels))

    def has_lost_labels_since(self, scan: ChangeScan) -> bool:
        """Counts the labels again, after the recounts.

        A reload that began after the scan, and ends with the same rows, restores every checksum.
        Nothing would then show that a recount saw only some of the labels.
        """
        _, labels = count_labels(self.source, scan.as_of)
        return labels < scan.label_rows


def scan_with_checksums(context: ScanContext, census: Census, labels: Table) -> ChangeScan:
    """Makes a scan in which each day's checksum covers its predictions and their labels.

    `labels` has the number and checksum of the labels, by the bucket of their prediction.
    """
    labels_by_day = buckets.by_day(context.source, labels, n="sum", checksum="sum")
    days = {}
    for day, seen in census.days.items():
        own = labels_by_day.get(day, {"n": 0, "checksum": 0})
        checksum = f"{seen.checksum}-{own['n']:x}-{own['checksum']:x}"
        days[day] = replace(seen, checksum=checksum, label_rows=own["n"])
    unmatched = buckets.rows_in(labels, buckets.NO_PREDICTION)
    scan = context.first_scan(replace(census, days=days), unmatched)
    if last := context.last_scan:
        # In the same generation, only the days whose checksum differs are due.
        return replace(scan, generation=last.generation, generation_reason=last.generation_reason)
    return scan
