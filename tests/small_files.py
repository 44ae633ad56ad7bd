"""Six predictions and their labels, and saving them as files of any format."""

import gzip
import json

import duckdb
import pandas as pd
from project import at, cells

SCORES, TRUTHS, MATRIX = [0.1, 0.2, 0.9, 0.3, 0.8, 0.7], [0, 0, 0, 1, 1, 1], (2, 1, 1, 2)
PREDICTIONS = pd.DataFrame({"id": range(6), "time": at(), "score": SCORES})
LABELS = pd.DataFrame({"id": range(6), "label": TRUTHS, "labelled_at": at(1)})


def save(project, name, content):
    (path := project.folder / name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pd.DataFrame) and "parquet" in name:
        return duckdb.from_df(content).to_parquet(str(path))
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    if isinstance(content, list):
        content = "".join(json.dumps(row, default=str) + "\n" for row in content)
    path.write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
    return None


def read(project, file, labels=(), exits=0, **keys):
    project.configure({"file": file, "predicted": None, "score": "score"} | keys, labels)
    said = project.run(exits=exits).stderr
    return said if exits else cells(project.total())
