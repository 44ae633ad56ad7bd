"""Files behind symbolic links count, and what cannot be read fails the pass."""

import os
import subprocess
import sys

import pandas as pd
import pytest
import servers
from project import Project, at, pick

PLACES = ["log", "log/**/*.csv", "log/**", "lo*"]


@pytest.fixture
def files(tmp_path):
    project = Project(tmp_path, "csv")
    project.write("labels", {"id": [0], "label": 1, "labelled_at": at(1)})
    save(project, "log/a.csv", 0)
    return project


def save(project, name, *ids, predicted=1):
    (path := project.folder / name).parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"id": ids, "time": at(), "predicted": predicted}).to_csv(path, index=False)


def link(project, name, target):
    (project.folder / name).unlink(missing_ok=True)
    (project.folder / name).symlink_to(target)


def counted(project, file, **keys):
    project.configure({"file": file, **keys})
    project.run()
    assert not project.summary("oddities")["n"].any()  # no row was read twice
    return project.total()["predictions"]


@pytest.mark.parametrize("place", PLACES)
def test_links_are_followed_and_each_file_counts_once(files, place):
    save(files, "away/b.csv", 1, 2)
    save(files, "away/more/deep/c.csv", 3, 4, 5, 6)
    link(files, "log/b.csv", "../away/b.csv")
    link(files, "log/b-again.csv", "b.csv")
    link(files, "log/more", files.folder / "away/more")
    link(files, "log/same", "more")
    link(files, "log/self", ".")
    link(files, "log/up", "..")
    link(files, "away/more/back", "../../log")
    assert counted(files, place) == 7


def test_a_partition_keeps_its_column_beside_a_link_to_it(files):
    save(files, "lake/shop=x/a.csv", 0, 1)
    link(files, "lake/latest", "shop=x")
    assert counted(files, "lake", segments="shop") == 2
    assert pick(files.total("--segment", "shop"), "segment", "predictions") == ("x", 2)


@pytest.mark.parametrize("place", ["volume", "volume/*.csv", "volume/a.csv"])
def test_a_kubernetes_volume_and_changes_behind_its_links(files, place):
    save(files, "volume/..first/a.csv", 0, 1)
    link(files, "volume/..data", "..first")
    link(files, "volume/a.csv", "..data/a.csv")
    assert counted(files, place) == 2
    save(files, "volume/..first/a.csv", 0, 1, 2)
    assert counted(files, place) == 3

    # Another file, of the same size and time.
    save(files, "volume/..second/a.csv", 0, 1, 2, predicted=0)
    old = (files.folder / "volume/a.csv").stat()
    os.utime(files.folder / "volume/..second/a.csv", ns=(old.st_atime_ns, old.st_mtime_ns))
    link(files, "volume/..data", "..second")
    assert counted(files, place) == 3
    assert pick(files.total(), "tp", "fn") == (0, 1)


@pytest.mark.parametrize("place", ["log", "log/*.csv", "log/b.csv"])
@pytest.mark.parametrize(
    ("target", "cause"), [("gone.csv", "is a link to gone.csv, which does"), ("b.csv", "levels")]
)
def test_a_link_that_leads_nowhere_fails_the_pass(files, place, target, cause):
    link(files, "log/b.csv", target)
    files.configure({"file": place})
    said = " ".join(files.run(exits=1).stderr.split())
    assert "b.csv" in said
    assert cause in said


def test_a_broken_link_that_would_not_be_read_does_no_harm(files):
    link(files, "log/.#a.csv", "an editor's lock")
    link(files, "log/notes.txt", "gone")
    assert counted(files, "log/*.csv") == 1


def test_what_cannot_be_read_fails_only_the_models_that_need_it(files):
    for folder in ("log/closed", "open/lost+found", "open/_temporary", "open/day"):
        save(files, f"{folder}/b.csv", 1)
    save(files, "parts/b.csv", 1)
    for name in ("log/closed", "open/lost+found", "open/_temporary", "parts/b.csv"):
        (files.folder / name).chmod(0)
    failing = {"folder": "log", "deep": "log/**/*.csv", "level": "log/*/b.csv", "file": "parts"}
    failing["inside"] = "log/closed/b.csv"
    places = failing | {"shallow": "log/*.csv", "leftovers": "open"}
    own = files.model["predictions"]
    files.save({n: files.model | {"predictions": own | {"file": x}} for n, x in places.items()})
    command = [sys.executable, "-m", "monitor", "run", "--config", files.path]
    if os.geteuid() == 0:  # who may read anything, unless that right is taken away
        rights = "--bounding-set=-dac_override,-dac_read_search"
        command = [servers.program("setpriv"), rights, *command]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    denied = [line for line in done.stderr.splitlines() if "Permission denied" in line]
    assert len(denied) == len(failing), done.stderr
    assert all("log/closed" in line or "parts/b.csv" in line for line in denied)
    read = {model["model"] for model in files.listed("models") if model["predictions"]}
    assert read == places.keys() - failing.keys()
