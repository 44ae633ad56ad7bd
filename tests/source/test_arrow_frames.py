"""Frames of Polars and Arrow count as those of pandas do."""

import pytest
from project import arrow, at, cells
from small_files import LABELS, MATRIX, PREDICTIONS, SCORES, TRUTHS

import afterscore

TOLD = {"id": "id", "label": "label", "complete": True, "unlabelled": "sampled"}
MODEL = {"predictions": {"id": "id", "time": "time", "score": "score"}, "labels": TOLD}


def counted(predictions, labels, model=MODEL):
    return cells(afterscore.evaluate(predictions, labels, model, "all").iloc[0])


def test_arrow_tables_beside_pandas():
    assert counted(arrow(PREDICTIONS), LABELS) == MATRIX
    assert counted(PREDICTIONS, {"labels": arrow(LABELS)}) == MATRIX


def test_a_stream_that_holds_both_tables_is_read_once():
    stream = arrow(PREDICTIONS.merge(LABELS)).to_reader()
    assert counted(stream, stream) == MATRIX


def test_a_missing_column_is_named():
    with pytest.raises(afterscore.AfterscoreError, match="no column 'score'"):
        counted(arrow(PREDICTIONS.rename(columns={"score": "scores"})), LABELS)


def test_polars_frames_lazy_or_not():
    pl = pytest.importorskip("polars")
    last_moment = pl.lit(at(1)).dt.cast_time_unit("ns") - pl.duration(nanoseconds=1)
    predictions = pl.DataFrame(
        {
            "ID": "other",
            "id": range(7),
            "nothing": None,
            "reply": [{"p": [score]} for score in [*SCORES, 0.5]],
            "shop": pl.Series(["é"] * 7, dtype=pl.Categorical),
        }
    )
    labels = pl.DataFrame({"id": range(7), "label": [*map(float, TRUTHS), float("nan")]})
    keys = {"score": "reply.p[0]", "segments": ["shop", "nothing"]}
    model = MODEL | {"predictions": MODEL["predictions"] | keys}
    for time in (last_moment, last_moment.dt.replace_time_zone("UTC")):
        timed = predictions.with_columns(time=time)
        [day] = afterscore.evaluate(timed.lazy(), labels, model, "day").to_dict("records")
        assert (cells(day), day["predictions"], day["start"].day) == (MATRIX, 7, 3)
