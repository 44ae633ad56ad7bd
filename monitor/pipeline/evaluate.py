"""The windows of two DataFrames, counted as a pass would count them, with nothing kept."""

import logging

import pandas as pd

from monitor.analysis import findings
from monitor.analysis.query import WindowQuery
from monitor.analysis.questions import QueryResult, windows_in
from monitor.config import Model
from monitor.counting.update import Counting
from monitor.pipeline.passes import history_of
from monitor.source import open_source
from monitor.source.loading.frames import FrameLoader
from monitor.store import scratch_writer

log = logging.getLogger(__name__)


def evaluate_frames(
    model: Model, predictions: pd.DataFrame, labels: pd.DataFrame, query: WindowQuery, now: float
) -> QueryResult:
    query.check(model)
    with (
        open_source(model, FrameLoader(model, predictions, labels)) as source,
        scratch_writer(model.name) as writer,
    ):
        counting = Counting(source, writer, now)
        counting.update()
        with history_of(counting, memo={}) as history:
            for finding in findings.of_a_pass(history).values():
                log.warning("%s", finding)
            return windows_in(history, query)
