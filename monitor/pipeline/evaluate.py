"""The windows of DataFrames, counted as a pass would count them, with nothing kept."""

import logging

from monitor.analysis import findings
from monitor.analysis.query import WindowQuery
from monitor.analysis.questions import QueryResult, windows_in
from monitor.config import Model
from monitor.pipeline.once import counted_once
from monitor.source import open_source
from monitor.source.loading.frames import Frame, FrameLoader, LabelFrames

log = logging.getLogger(__name__)


def evaluate_frames(
    model: Model, predictions: Frame, labels: LabelFrames, query: WindowQuery, now: float
) -> QueryResult:
    query.check(model)
    with (
        open_source(model, FrameLoader(model, predictions, labels)) as source,
        counted_once(source, now) as history,
    ):
        for finding in findings.of_a_pass(history).values():
            log.warning("%s", finding)
        return windows_in(history, query)
