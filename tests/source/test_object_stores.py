"""Files on a real S3 server. `make test-lakes` also runs the whole source suite on one."""

import os

import pytest
from deltalake import write_deltalake
from project import Project, arrow, cells
from small_files import LABELS, MATRIX, PREDICTIONS, read, save

pytestmark = pytest.mark.slow


@pytest.fixture
def lake(tmp_path, s3_server):
    """A project with local labels, that can `upload` what is in its folder to the URL `lake`."""
    project = Project(tmp_path, "csv")
    project.write("labels", LABELS)
    project.lake = url = f"s3://lake/{tmp_path.name}"
    project.upload = lambda name: s3_server.put(str(tmp_path / name), f"{url}/", recursive=True)
    return project


@pytest.mark.parametrize("suffix", ["parquet", "csv.gz", "jsonl"])
@pytest.mark.parametrize("glob", ["", "/*/*"])
def test_a_new_part_is_noticed(lake, suffix, glob):
    for i, expected in enumerate([(2, 1, 0, 0), MATRIX]):
        part = PREDICTIONS[3 * i : 3 * i + 3]
        save(lake, f"log/v={i}/a b.{suffix}", part.to_dict("records") if "json" in suffix else part)
        lake.upload("log")
        assert read(lake, f"{lake.lake}/log{glob}", model_version="v") == expected
    assert "recounted 0 of" in lake.run().stdout


def test_a_delta_table_and_a_query_with_a_login_from_a_profile(lake, monkeypatch):
    for frame in (LABELS.assign(id=5, label=0), LABELS):
        write_deltalake(lake.folder / "told", arrow(frame), mode="overwrite")
    save(lake, "log.parquet", PREDICTIONS)
    lake.upload("told"), lake.upload("log.parquet")
    names = {"ENDPOINT_URL": "", "ACCESS_KEY_ID": "aws_", "SECRET_ACCESS_KEY": "aws_"}
    lines = [
        f"{start}{name.lower()} = {os.environ[f'AWS_{name}']}" for name, start in names.items()
    ]
    save(lake, "aws", "\n".join(["[profile lake]", *lines]))
    for name in names:
        monkeypatch.delenv(f"AWS_{name}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(lake.folder / "aws"))
    monkeypatch.setenv("AWS_PROFILE", "lake")
    query = f"SELECT * FROM '{lake.lake}/log.parquet'"
    for file in ("told", "told/*.parquet"):
        assert read(lake, None, {"file": f"{lake.lake}/{file}"}, query=query) == MATRIX


def test_a_wrong_login_or_path_is_named_and_loses_nothing(lake, monkeypatch):
    save(lake, "log.parquet", PREDICTIONS)
    lake.upload("log.parquet")
    path = f"{lake.lake}/log.parquet"
    assert read(lake, path) == MATRIX
    assert f"there is no file at {path}2" in read(lake, f"{path}2", exits=1)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-s3cret")
    said = read(lake, path, exits=1)
    assert (f"cannot read {path}: " in said, "signature" in said, "s3cret" in said) == (
        True,
        True,
        False,
    )
    assert cells(lake.total()) == MATRIX
