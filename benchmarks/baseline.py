"""What a team would write instead: pandas and scikit-learn. Prints each day's matrix as JSON.

python benchmarks/baseline.py URL_OR_FOLDER AS_OF UNLABELLED
"""

import json
import sys
import time

import pandas as pd
from sklearn import metrics


def read(source: str, table: str) -> pd.DataFrame:
    if "://" in source:
        return pd.read_sql(f"SELECT * FROM {table}", source)
    return pd.read_parquet(f"{source}/{table}.parquet")


def main(source: str, as_of: str, unlabelled: str) -> None:
    started, now = time.perf_counter(), pd.Timestamp(as_of)
    predictions, labels = read(source, "predictions"), read(source, "labels")
    for table, column in ((predictions, "scored_at"), (labels, "labelled_at")):
        table[column] = pd.to_datetime(table[column], utc=True, format="ISO8601")
    labels = labels[labels["labelled_at"] <= now].sort_values("labelled_at")
    rows = predictions[predictions["scored_at"] <= now].merge(
        labels.drop_duplicates("txn_id", keep="last"), on="txn_id", how="left"
    )
    if unlabelled != "sampled":
        rows.loc[rows["is_fraud"].isna() & (rows["decision"] == 0), "is_fraud"] = 0
    rows = rows.dropna(subset="is_fraud").astype({"is_fraud": int})

    days = {}
    for day, own in rows.groupby(rows["scored_at"].dt.floor("D")):
        truth, decision, score = own["is_fraud"], own["decision"], own["score"]
        days[f"{day:%Y-%m-%d}"] = {
            "matrix": metrics.confusion_matrix(truth, decision, labels=[0, 1]).tolist(),
            "roc_auc": metrics.roc_auc_score(truth, score),
            "average_precision": metrics.average_precision_score(truth, score),
        }
    print(json.dumps({"days": days, "work": time.perf_counter() - started}))


if __name__ == "__main__":
    main(*sys.argv[1:])
