"""One store and one process for many teams: names, folders of configs, and secrets."""

import json
import os
import shutil
import signal
import socket

import pytest
from project import Project, at, cells, matrix, rows
from servers import eventually, get, scrape, serve_process
from typer.testing import CliRunner

import afterscore
from monitor.cli import app
from monitor.config import load
from monitor.errors import UsageError
from monitor.store import open_store


def days(tp=3, fp=1, first=0, **columns):
    return [x for day in range(first, 5) for x in matrix(5, fp, 1, tp, time=at(day), **columns)]


@pytest.fixture
def two(each_store):
    """Two teams whose configs name the same store and the same model. The first has had a pass."""
    each_store.configure(top={"store": each_store.top.get("store", "sqlite:///afterscore.db")})
    each_store.load(days())
    each_store.run(at(6))
    other = Project(each_store.folder / "other")
    other.configure(top={"store": each_store.top["store"].replace("///", "///../")})
    return each_store, other


def relabelled():
    return [x | {"label": 0} for x in days()]


@pytest.mark.parametrize(
    "theirs",
    [lambda: days(tp=9), relabelled, lambda: matrix(tp=1, time=at(6, 1)), lambda: days(4, 1, 4)],
)
def test_another_configs_data_is_refused_and_changes_nothing(two, theirs):
    ours, other = two
    other.load(theirs())
    before = ours.show()
    said = other.run(at(7), exits=2).stderr
    for way_out in (
        "another name",
        "afterscore adopt m",
        "afterscore rename m",
        "afterscore forget m",
    ):
        assert way_out in said
    assert str(ours.path) in said
    assert ours.show() == before
    ours.run(at(8))


def test_adopt_hands_a_name_over_and_then_the_first_config_is_refused(two):
    ours, other = two
    other.load(days(tp=9))
    other.command("adopt", "m")
    other.run(at(7))
    assert other.total()["tp"] == 45
    assert "counted from other data" in ours.run(at(8), exits=2).stderr


def test_the_same_rows_in_a_new_place_go_on_with_their_history(two, new_postgres):
    _, other = two
    moved = Project(other.folder, "postgres", new_postgres())
    moved.configure(top=other.top)
    late = rows(1, 0, 1, time=at(4), delay=2.5)
    moved.load(days(first=2), late, matrix(tp=1, time=at(6, 5)))  # the oldest days were not copied
    moved.run(at(7))
    assert cells(moved.total()) == (25, 5, 6, 16)
    assert moved.total()["held_days"] == 2


def test_two_slices_of_one_table_are_told_apart_but_an_edit_is_not_refused(project):
    project.load(days(team="a"), days(tp=1, team="b"))
    project.configure({"where": "team = 'a'"})
    project.run(at(6))
    first, project.path = project.path, project.folder / "b.yaml"
    project.configure({"where": "team = 'b'"})
    project.run(at(7), exits=2)
    project.path = first
    project.configure({"where": "team IN ('a', 'b')"})
    project.run(at(8))
    assert project.total()["tp"] == 20
    # A replica that still has the older text must not undo that.
    project.configure({"where": "team = 'a'"})
    os.utime(project.path, (0, 0))
    project.run(at(9), exits=2)


@pytest.fixture
def container(project, monkeypatch):
    """Gives a way to start a container. Each has its config at the same path, as in the image."""

    def start(host, predictions, **keys):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        project.configure(predictions, **keys)

    project.load(days(team="a", shop="x"), days(tp=1, team="b", shop="x"))
    start("first", {"where": "team = 'a'"})
    project.run(at(6))
    return start


@pytest.mark.parametrize("team", ["b", "c"])
def test_a_newer_config_at_the_same_path_on_another_host_is_not_an_edit(project, container, team):
    project.load(days(team="a"), days(tp=1, team="b"), matrix(tp=1, time=at(6, 1), team="c"))
    before = project.show()
    container("second", {"where": f"team = '{team}'"})
    said = project.run(at(7), exits=2).stderr
    assert f"{project.path} on first" in said
    container("first", {"where": "team = 'a'"})
    assert project.show() == before
    project.run(at(8))
    assert project.total()["tp"] == 15


def test_a_new_container_needs_adopt_only_if_its_edit_selects_other_rows(project, container):
    container("second", {"where": "team = 'a'"}, timezone="Europe/Paris")
    project.run(at(7))
    container("third", {"where": "team <> 'b'", "segments": "shop"})
    project.run(at(8))
    container("fourth", {})
    assert "afterscore adopt m" in project.run(at(9), exits=2).stderr
    project.command("adopt", "m")
    container("fifth", {})
    project.run(at(9))
    assert project.total()["tp"] == 20


@pytest.mark.parametrize("kind", ["sqlite", "csv", "postgres"])
def test_an_address_that_has_other_rows_on_another_host_is_refused(on, kind, monkeypatch):
    project = on(kind)

    def run_on(host, *groups, day, exits=0):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        project.load(*groups)
        return project.run(at(day), exits=exits).stderr

    run_on("ours", days(), day=6)
    before = project.show()
    assert "another number of rows" in run_on("theirs", days(tp=9), day=7, exits=2)
    assert project.show() == before
    # Our next container finds one day purged, one purged in part, and late rows in the newest.
    run_on("ours-again", days(first=1)[4:], matrix(tp=2, time=at(4)), day=8)
    assert project.total()["tp"] == 17
    project.configure(timezone="America/New_York")
    run_on("ours-in-another-zone", days(), day=9)
    # On the host of the last pass, the address leads to the same table, so this is a backfill.
    run_on("ours-in-another-zone", days(tp=9), day=10)
    run_on("after-a-backfill", days(tp=20), day=11, exits=2)
    project.command("adopt", "m")
    run_on("after-adopt", days(tp=20), day=11)
    run_on("theirs", days(tp=9), day=12, exits=2)


@pytest.mark.parametrize("keys", [{"threshold": 0.9}, {"timezone": "Europe/Paris"}])
def test_a_copy_of_a_config_may_run_beside_it_only_with_the_same_settings(project, keys):
    project.load(days(score=0.7))
    project.configure(scored := {"predicted": None, "score": "score"})
    project.run(at(6))
    project.path = shutil.copy(first := project.path, project.folder / "staging.yaml")
    project.run(at(7))
    project.path = first
    project.configure(scored, **keys)
    project.run(at(8))
    project.path = project.folder / "staging.yaml"
    assert "counts with other settings" in project.run(at(9), exits=2).stderr


def test_a_folder_moves_with_its_store_even_if_its_source_is_purged(tmp_path):
    project = Project(tmp_path / "old", "csv")
    project.load(days())
    project.run(at(6))
    project.load(matrix(tp=1, time=at(8)))
    project.folder = shutil.move(project.folder, tmp_path / "new")
    project.path = project.folder / project.path.name
    project.run(at(9))
    assert project.total()["tp"] == 16


def reported_on(project, model):
    """Gives, for each report on the model, the names that it is filed under and has verdicts on."""
    with open_store(load(project.path).store).archive([model]) as archive:
        return [(set(e.as_of), {v.model for v in archive.verdicts(e)}) for e in archive.editions()]


def test_rename_keeps_the_history_the_alerts_and_the_reports(each_store):
    project = each_store
    project.configure(min_precision=0.9)
    project.load(days(fp=60))
    project.save({"m": project.model, "taken": project.model})
    project.run(at(8))
    project.command("report", "--out", project.folder / "r.html")
    windows, [alert] = project.show(), project.listed("alerts", "m")
    assert "already has a history" in project.command("rename", "m", "taken", exits=2).stderr
    assert "no model 'x'" in project.command("rename", "x", "y", exits=2).stderr
    assert "in the config too" in project.command("rename", "m", "new").stdout
    project.save({"new": project.model})
    project.model_name = "new"
    assert project.show() == windows
    assert project.listed("alerts")[0]["opened_at"] == alert["opened_at"]
    assert "recounted 0 of 5 days" in project.run(at(9)).stdout
    assert {row["model"] for row in project.view("history")} == {"new", "taken"}
    listed = [(m["model"], m["configured"], m["days"]) for m in project.listed("models")]
    assert listed == [("new", True, 5), ("taken", False, 5)]
    assert reported_on(project, "new") == [({"new", "taken"}, {"new", "taken"})]


def test_forget_says_what_is_lost_and_asks_first(each_store):
    project = each_store
    project.save({"m": project.model, "n": project.model})
    project.load(days())
    project.run(at(6))
    project.sql("DELETE FROM predictions WHERE time < '2025-03-05'")
    project.run(at(8))
    for which in ([], ["m"]):
        project.command("report", *which, "--out", project.folder / "r.html")

    def forget(answer):
        return CliRunner().invoke(app, ["forget", "m", "--config", str(project.path)], input=answer)

    for answer in ("n\n", "\n", ""):
        assert (done := forget(answer)).exit_code == 1
    assert "held days: 2, from 2025-03-03 to 2025-03-04" in done.stdout
    assert "reports on it alone: 1\nReports that cover other models too are kept: 1" in done.stdout
    assert [m["days"] for m in project.listed("models")] == [5, 5]
    assert forget("y\n").exit_code == 0
    assert [m["days"] for m in project.listed("models")] == [0, 5]
    assert {row["model"] for row in project.view("history")} == {"n"}
    assert reported_on(project, "n") == [({"n"}, {"n"})]


@pytest.fixture
def teams(project):
    project.load(days())
    project.path.unlink()
    project.path = project.folder / "teams"
    project.path.mkdir()
    (project.path / "platform.yaml").write_text("every: 1s\ntimezone: Europe/Paris\n")
    for file, name in (("risk.yaml", "m"), ("mail.yml", "spam")):
        (project.path / file).write_text(json.dumps({"models": {name: project.model}}))
    for ignored in (".hidden.yaml", "notes.txt", "risk.yaml~"):
        (project.path / ignored).write_text("models: [")
    return project


def test_the_python_api_warns_of_a_file_that_it_leaves_out(teams, caplog):
    (teams.path / "new.yaml").write_text("models: [")
    assert afterscore.open(teams.path).models == ["spam", "m"]
    assert "new.yaml has a fault" in caplog.text


def test_a_folder_is_one_config_with_its_store_inside(teams, monkeypatch):
    monkeypatch.setenv("AFTERSCORE_CONFIG", str(teams.path))
    assert CliRunner().invoke(app, ["run"]).exit_code == 0
    assert (teams.path / "afterscore.db").exists()
    assert [m["model"] for m in teams.listed("models")] == ["spam", "m"]
    assert teams.total()["start"].endswith("+01:00")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("models:\n  x: [", "new.yaml, line"),
        ("models: {x: {sourc: 1}}", "did you mean 'source'"),
        ("modles: {}", "did you mean 'models'"),
        ("models: {x: {source: '${NOT_SET}'}}", "NOT_SET is not set"),
        ("- a list", "expected keys and values"),
        ("models:\n<<<<<<< HEAD\n  x:\n    timezone: UTC", "new.yaml, line"),
        ("#store: sqlite:///dev.db\nmodels: [", "new.yaml, line"),
        ("models: {x: {}}\nscore: p", "score: unknown key"),
        ("models: {x: {source: '${file:~nobody-at-all/url}'}}", "cannot read"),
        ("models: &a {x: *a}", "contains itself"),
    ],
)
def test_a_broken_file_stops_only_its_own_models(teams, text, cause):
    (teams.path / "new.yaml").write_text(text)
    done = teams.run(exits=2)
    assert (cause in done.stderr, done.stdout.count("recounted")) == (True, 2)
    assert "new.yaml has a fault" in teams.command("show", "m").stderr
    assert teams.command("rules", exits=2).stdout == ""


def test_two_files_that_claim_a_name_are_both_refused(teams):
    shutil.copy(teams.path / "risk.yaml", teams.path / "copy.yaml")
    done = teams.run(exits=2)
    assert done.stdout.startswith("spam: recounted")
    for said in (done.stderr, teams.command("show", "m", exits=2).stderr):
        assert f"copy.yaml and {teams.path}/risk.yaml each have a model 'm'" in said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("every: 5m", "set every; keep it in one"),
        ("store: [oops\nmodels: {}", "new.yaml, line"),
        ('models: [oops\n"store": sqlite:///real.db', "new.yaml, line"),
        (" store: sqlite:///real.db\nmodels: {}", "new.yaml, line"),
        ('\ufeffstore: "sqlite:///real.db\r\n', "new.yaml, line"),
        ("store_url: sqlite:///real.db", "unknown key"),
        (None, "new.yaml"),
        ("stroe: sqlite:///other.db", "did you mean 'store'"),
        ("store: mysql://db/x", "new.yaml is not a valid config"),
    ],
)
def test_a_fault_in_a_shared_key_stops_everything_before_a_wrong_store_is_made(teams, text, cause):
    file = teams.path / "new.yaml"
    file.write_text(text) if text else file.symlink_to("..data/new.yaml")
    assert cause in teams.command("run", exits=2).stderr
    assert not (teams.path / "afterscore.db").exists()


def test_under_serve_a_broken_file_is_an_alert_and_a_secret_is_read_again(teams):
    secret, bad = teams.folder / "url", teams.path / "bad.yaml"
    secret.write_text("sqlite:///typo.db\n")
    model = teams.model | {"source": "${file:../url}"}
    (teams.path / "risk.yaml").write_text(json.dumps({"models": {"m": model}}))
    bad.write_text("models: [")
    with serve_process("serve", "--config", teams.path) as process:
        address = process.address
        eventually(lambda: scrape(address, "last_pass_failed") == [0, 1])
        assert scrape(address, "config_file_broken", file="bad.yaml") == [1]
        assert "The config file bad.yaml has a fault" in get(f"http://{address}/")[1]

        secret.write_text(f"{teams.url}\r\n")
        bad.replace(teams.path / "mail.yml")
        process.send_signal(signal.SIGHUP)
        eventually(lambda: scrape(address, "config_file_broken", file="mail.yml") == [1])
        for name in ("m", "spam"):  # the second goes on with its old settings
            eventually(
                lambda n=name: scrape(address, "passes_total", model=n, result="success") > [0]
            )


@pytest.mark.parametrize("text", ["", "# soon\n", "---\n", "models:\n", "models: {}", "\0\0\0"])
def test_a_file_that_is_empty_at_a_reload_keeps_its_models_and_counts_as_broken(teams, text):
    def reloaded(old):
        return load(teams.path).keeping_broken_files_of(old)

    config, file = load(teams.path), teams.path / "risk.yaml"
    (teams.path / "placeholder.yaml").touch()
    file.write_text(text)
    for _ in range(2):
        config = reloaded(config)
        assert (set(config.models), list(config.origins.broken)) == ({"m", "spam"}, ["risk.yaml"])
    file.unlink()
    config = reloaded(config)
    assert (set(config.models), config.faults) == ({"spam"}, [])


def test_a_file_may_be_left_empty_once_its_keys_have_moved(teams):
    old = load(teams.path)
    for name in ("risk.yaml", "platform.yaml"):
        (teams.path / name).rename(teams.path / f"new-{name}")
        (teams.path / name).touch()
    config = load(teams.path).keeping_broken_files_of(old)
    assert (set(config.models), config.faults) == ({"m", "spam"}, [])


def test_under_serve_an_emptied_file_is_an_alert_and_opens_no_other_store(teams):
    (teams.path / "store.yaml").write_text("store: sqlite:///real.db")
    with serve_process("serve", "--config", teams.path) as process:
        address = process.address
        (teams.path / "risk.yaml").write_text("")
        process.send_signal(signal.SIGHUP)
        eventually(lambda: scrape(address, "config_file_broken", file="risk.yaml") == [1])
        eventually(lambda: scrape(address, "passes_total", model="m", result="success") > [0])
        (teams.path / "store.yaml").write_text("")
        process.send_signal(signal.SIGHUP)
        eventually(lambda: scrape(address, "last_reload_failed") == [1])
    assert not (teams.path / "afterscore.db").exists()


def test_a_password_from_a_file_is_taken_as_it_is(project):
    (project.folder / "password").write_text("\ufeffp@ss/w%41: \n")
    project.url = "postgresql://me:${file:password}@db/x"
    project.configure({"where": "x = '$${file:password}'"})
    model = load(project.path).model("m")
    assert (model.source.password, model.source.host) == ("p@ss/w%41: ", "db")
    assert model.predictions.where == "x = '${file:password}'"


def test_a_command_asks_only_for_the_secrets_that_it_needs(project):
    project.load(days())
    project.run(at(8))
    mail = {"host": "h", "from": "a@b.c", "to": "d@e.f", "username": "u", "password": "${NO_SMTP}"}
    project.configure(top={"report": {"email": mail}}, report={"webhook": "${NO_HOOK}"})
    assert "NO_SMTP" not in project.run(at(8)).stderr
    project.url = "postgresql://u:${file:gone}@${NO_HOST}/x"
    project.configure()
    out = ["--out", project.folder / "r.html"]
    for command in (
        ["alerts"],
        ["rules"],
        ["models"],
        ["detectors"],
        ["show", "m"],
        ["report", *out],
    ):
        project.command(*command)
    for command in (
        ["run"],
        ["serve"],
        ["check"],
        ["backtest", "m"],
        ["cases", "m", "--cell", "fp"],
    ):
        assert "models.m.source: the environment" in project.command(*command, exits=2).stderr
    assert "NO_SMTP" in project.command("report", "--send", *out, exits=2).stderr
    opened = afterscore.open(project.path)
    assert len(opened.windows("m")) == 5
    with pytest.raises(UsageError, match="NO_HOST"):
        opened.run()
    project.configure(top={"store": "${NO_STORE}"})
    project.command("rules")
    assert "NO_STORE" in project.command("alerts", exits=2).stderr


def test_only_the_largest_segment_values_and_those_with_an_alert_are_exported(project):
    def day(n):
        large = [x for shop in range(22) for x in matrix(tp=4, fp=1, time=at(n), shop=f"s{shop}")]
        return large + matrix(tp=4 * (n < 60), fp=4 * (n >= 60), time=at(n), shop="tiny")

    project.load(*map(day, range(70)))
    for keys, expected in (
        ({}, 21),
        ({"exported_segment_values": 0}, 1),
        ({"exported_segment_values": 50}, 23),
    ):
        project.configure({"segments": "shop"}, **keys)
        project.run(at(70))
        assert len(project.gauges("segment_flag_rate_ratio", window="7d")) == expected
        assert project.gauges("segment_precision_ratio", window="7d", value="tiny") == [0]
        assert project.gauges("segment_values_omitted") == [23 - expected]
    assert "up to 50 values of each segment" in project.command("check", exits=None).stdout


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_shared_key_that_is_not_utf_8_stops_everything_and_is_not_quoted(teams, encoding):
    (teams.path / "new.yaml").write_text("store: postgresql://u:caf\xe9@db/x", encoding=encoding)
    with pytest.raises(UsageError) as raised:
        load(teams.path)
    assert (
        str(raised.value)
        == f"cannot read {teams.path / 'new.yaml'}: it is not UTF-8; save it as that"
    )


def test_a_teams_comment_in_another_encoding_stops_only_its_own_file(teams):
    (teams.path / "new.yaml").write_text("# caf\xe9\nmodels:\n  x: {}", encoding="cp1252")
    config = load(teams.path)
    assert config.models
    assert "not UTF-8" in config.origins.broken["new.yaml"].problem
