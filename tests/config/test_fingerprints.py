"""Stores hold these digests. If one changes, users' days count as made under other settings."""

import json
from datetime import date

import pytest

from monitor.config import load
from monitor.config.fingerprint import detail_settings, fingerprint_by_day, reading_digest
from monitor.config.identity import identity_of
from monitor.config.load import model_for_frames

SCORED = {"predicted": None, "score": "p"}
STEPS = [{"value": 0.4}, {"value": 0.6, "from": "2025-03-04 12:00"}]
# Each is the changes to a plain model: to its predictions, to its labels, and to its own keys.
CONFIGS = {
    "plain": ({}, {}, {}),
    "defaults": ({"score_kind": "probability", "score_of": "positive", "strata": []}, {}, {}),
    "query": ({"table": None, "query": "SELECT 1"}, {"where": "a > 1"}, {}),
    "where": ({"where": "b > 1"}, {"table": None, "query": "SELECT 2"}, {}),
    "files": (
        {"table": None, "file": "logs/p.csv", "skip_lines": 2},
        {"table": None, "file": "s3://lake/l", "format": "delta"},
        {"source": None},
    ),
    "two_ids": ({"id": ["b", "a"]}, {"id": ["d", "c"]}, {}),
    "clocks": (
        {"time_format": "epoch_millis", "timezone": "Asia/Tokyo"},
        {"time_format": "%d/%m/%Y", "timezone": "America/Lima"},
        {"timezone": "Europe/Paris"},
    ),
    "bare_labels": ({}, {"time": None, "label": None, "unlabelled": "negative"}, {}),
    "score": (SCORED, {}, {}),
    "raw": (SCORED | {"score_kind": "raw"}, {}, {"threshold": 3}),
    "thresholds": (SCORED, {}, {"threshold": STEPS}),
    "logged_and_threshold": ({"score": "p"}, {}, {"threshold": 0.3}),
    "confidence": ({"score": "p", "score_of": "predicted", "score_kind": "percent"}, {}, {}),
    "named_classes": ({"score": "p"}, {}, {"classes": ["bad", "ok"], "positive": "bad"}),
    "three_classes": ({"scores": {"c": "z", "a": "x", "b": "y"}}, {}, {"classes": list("bac")}),
    "decisions": ({"decisions": {"review": "positive", "approve": "negative"}}, {}, {}),
    "versions": ({"model_version": "v"}, {}, {"shadow_versions": ["y", "x"]}),
    "segments": ({"segments": ["z", ["z", "a"], {"column": "n", "bands": [1, 2.5]}]}, {}, {}),
    "tag": ({"id": ["id", "t"], "tag": "t", "segments": "a"}, {"id": ["id", "t"]}, {}),
    "sizes": ({"strata": ["z", "a"], "entity": "e", "weight": "w", "amount": "x"}, {}, {}),
    "features": ({"features": ["z", "a"]}, {}, {}),
    "ranks": ({}, {"priority": "r", "sequence": "s", "ignore": ["z", "a", ""]}, {}),
    "reading": ({}, {"maturity": "1d", "complete": True}, {"min_precision": 0.5, "timeout": "1m"}),
}
# The fingerprints of two days, the scan's settings, and the key of the name's owner.
PINNED = {
    "plain": "8c15d746ee2b48fd 8c15d746ee2b48fd 3b4f79c725b8ac3b 1380089d686157eb",
    "defaults": "8c15d746ee2b48fd 8c15d746ee2b48fd 3b4f79c725b8ac3b 1380089d686157eb",
    "query": "931e11f41dc7e857 931e11f41dc7e857 ea8245047b50a9c3 c60e50fb9920d04a",
    "where": "1423807ab924ab1e 1423807ab924ab1e e25d75c9eac2801c f9c94a5ca9e79048",
    "files": "0a797f705249ac28 0a797f705249ac28 18421dbdc22487df 847a85bab178e239",
    "two_ids": "88b00ea445802fc0 88b00ea445802fc0 df52181bbd422c8a 1380089d686157eb",
    "clocks": "53f7759bd2f7d14d 53f7759bd2f7d14d 7eee7d12e44afb1a 94dbe0c146c91fa5",
    "bare_labels": "fc6a98e8b8f8553f fc6a98e8b8f8553f eb2139bc7fe3e9fe b531bf5b4820001a",
    "score": "8e36e4ca5a022eed 8e36e4ca5a022eed d6191b9f41e7546b cdf4dec9b2ceda98",
    "raw": "ea8b8d51954100b8 ea8b8d51954100b8 4bda7497e7c27339 b11c91575c88555a",
    "thresholds": "d10d85e3331df05c e84d24b27cac29aa d6191b9f41e7546b 12e904b61c14a295",
    "logged_and_threshold": "fa80af975275c6d1 fa80af975275c6d1 ae8fcdbad65c8b66 684c2e1020453f3f",
    "confidence": "9b3a21279973c489 9b3a21279973c489 60ae03825f75e4ae 00a35356969a47d0",
    "named_classes": "63b269aabf69820e 63b269aabf69820e 8ee3dd0821012006 8afebbed6862d2ff",
    "three_classes": "2e78cf0fb2605247 2e78cf0fb2605247 23a39b39769dfb76 6b69b296f8a545a8",
    "decisions": "0356a0ad2ede95b5 0356a0ad2ede95b5 e62d8db212eff8a8 388ee7162f7ea77f",
    "versions": "de88c520a585269c de88c520a585269c 01657fe788c00d6d 913dab84e85a0daa",
    "segments": "ad3f2b44024b5dde ad3f2b44024b5dde b6b06f3a19bd005a d69dcb4158cb84c8",
    "tag": "4715784a88dc93fd 4715784a88dc93fd b2b6f2572c3f17c4 a1ce8504baf3704a",
    "sizes": "796c33af8c330636 796c33af8c330636 823fc592417bee48 477c33437b1324ae",
    "features": "8c15d746ee2b48fd 8c15d746ee2b48fd 3b4f79c725b8ac3b 1380089d686157eb",
    "ranks": "2f5dcd1cd996ce23 2f5dcd1cd996ce23 217c25768f7eaa1f 4010bba29806b529",
    "reading": "8c15d746ee2b48fd 8c15d746ee2b48fd 3b4f79c725b8ac3b 1380089d686157eb",
}


def digests(name, folder):
    predictions, labels, own = CONFIGS[name]
    predictions = {"table": "p", "id": "id", "time": "at", "predicted": "d"} | predictions
    plain = {"table": "l", "id": "id", "time": "on", "label": "y"}
    labels = plain | {"maturity": "7d", "unlabelled": "sampled"} | labels
    keys = {"source": "postgresql://me:pw@db/x", "predictions": predictions, "labels": labels}
    path = folder / "config.yaml"
    path.write_text(json.dumps({"models": {"m": keys | own}}))
    config = load(path)
    model = config.model("m")
    days = (fingerprint_by_day(model)(date(2025, 3, day)).digest for day in (3, 4))
    return " ".join([*days, reading_digest(model), identity_of(config, model).key])


@pytest.mark.parametrize("name", CONFIGS)
def test_the_digests_are_those_that_were_released(name, tmp_path):
    assert digests(name, tmp_path) == PINNED[name]


def test_the_marks_that_call_for_a_recount_are_those_that_were_released():
    predictions = {"id": "id", "time": "at", "score": "p", "model_version": "v"}
    labels = {"id": "id", "label": "y", "maturity": "7d", "unlabelled": "sampled"}
    assert detail_settings(model_for_frames({"predictions": predictions, "labels": labels})) == []
    predictions |= {"features": ["z", "a"], "amount": "x"}
    keys = {"predictions": predictions, "labels": labels, "shadow_versions": ["y", "x"]}
    assert "-".join(detail_settings(model_for_frames(keys))) == "y-x-488652f0-amounts2"
