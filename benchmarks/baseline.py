"""What a team would write instead: pandas and scikit-learn. Prints each day's figures as JSON.

    python benchmarks/baseline.py PLACE AS_OF UNLABELLED

PLACE is a database's URL, or a path such as `folder/{}.csv`. Only the needed columns are kept, and
nothing is counted by segment or version.
"""

import json
import sys
import time

import pandas as pd
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score


def read(place: str, table: str, columns: list[str]) -> pd.DataFrame:
    """Reads a table. The last of the `columns` is their time, and is named `at`."""
    path = place.format(table)
    if "://" in place:
        rows = pd.read_sql(f"SELECT {', '.join(columns)} FROM {table}", place)
    elif place.endswith(".csv"):
        rows = pd.read_csv(path, usecols=columns)
    elif place.endswith(".jsonl"):
        rows = pd.read_json(path, lines=True, dtype=False, convert_dates=False)[columns]
    else:
        rows = pd.read_parquet(path, columns=columns)
    at = rows.pop(columns[-1])
    if at.dtype.kind != "M":
        at = pd.to_datetime(at, format="ISO8601")
    rows["at"] = at.dt.tz_localize(None)
    return rows


def main(place: str, as_of: str, unlabelled: str) -> None:
    started = time.perf_counter()
    now = pd.Timestamp(as_of).tz_localize(None)
    labels = read(place, "labels", ["txn_id", "is_fraud", "labelled_at"])
    labels = labels[labels["at"] <= now]
    newest = labels.sort_values("at").drop_duplicates("txn_id", keep="last").drop(columns="at")
    rows = read(place, "predictions", ["txn_id", "score", "decision", "scored_at"])
    rows = rows.merge(newest, on="txn_id", how="left")

    days = {}
    for day, own in rows.groupby(rows["at"].dt.floor("D")):
        truth, decision, score = (own[x].to_numpy() for x in ("is_fraud", "decision", "score"))
        counts = ~pd.isna(truth)
        if unlabelled != "sampled":
            counts |= decision == 0
        counts &= own["at"].to_numpy() <= now.to_datetime64()
        truth, decision, score = (truth[counts] == 1).astype(int), decision[counts], score[counts]
        if len(truth):
            days[f"{day:%Y-%m-%d}"] = {
                "matrix": confusion_matrix(truth, decision, labels=[0, 1]).tolist(),
                "roc_auc": roc_auc_score(truth, score),
                "average_precision": average_precision_score(truth, score),
            }
    print(json.dumps({"days": days, "work": time.perf_counter() - started}))


if __name__ == "__main__":
    main(*sys.argv[1:])
