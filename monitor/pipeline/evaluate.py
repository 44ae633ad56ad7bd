"""The windows of two DataFrames, counted as a pass would count them, with nothing kept."""

import logging

import pandas as pd

from monitor.analysis.query import WindowQuery
from monitor.analysis.questions import Windows, windows_in
from monitor.config import Model
from monitor.pipeline.counting import Counting, history_of
from monitor.pipeline.run_warnings import data_warnings
from monitor.source import open_source
from monitor.source.dialects.frames import Frames
from monitor.store import scratch_writer

log = logging.getLogger(__name__)


def evaluate_frames(
    model: Model, predictions: pd.DataFrame, labels: pd.DataFrame, query: WindowQuery, now: float
) -> Windows:
    query.check(model)
    with (
        open_source(model, Frames(model, predictions, labels)) as source,
        scratch_writer(model.name) as writer,
    ):
        counting = Counting(source, writer, now)
        counting.update()
        with history_of(counting) as history:
            for warning in data_warnings(history, deleted=[]).values():
                log.warning("%s", warning)
            return windows_in(history, query)
