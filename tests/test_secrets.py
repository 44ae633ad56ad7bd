"""No password is shown or stored, wherever it was typed and however it was mistyped."""

import pytest
from project import matrix
from servers import free_port
from typer.testing import CliRunner

from monitor.cli import app
from monitor.errors import without_passwords

MISTYPED = [
    "postgres//me:s3cret@{}/db",
    "postgres:/me:s3cret@{}/db",
    "postgres:me:s3cret@{}/db",
    "postgresql:///me:s3cret@{}/db",
    "postgres//me:a s3cret@{}/db",
    "postgres//me:a@s3cret@{}/db",
    "postgres//me:/s3cret@{}/db",
    "postgres//{}/db?password=s3cret",
    "me:s3cret@{}/db",
    "me:s3cret@tcp({})/db",
    "jdbc:postgresql://{}/db?user=me&password=s3cret",
    "Server={};Pwd=s3cret;",
    "host={} password='a s3cret'",
]


@pytest.mark.parametrize("key", ["source", "store"])
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:s3cret@{}/db",
        "postgresql://me:a%40s3cret%2F@{}/db",
        "postgresql://me@{}/db?password=s3cret",
        "postgresql://me:a@s3cret@{}/db",
        "postgresql://me:a@s3cret?b@{}/db",
        "postgresql://me:a/s3cret#@{}/db",
        "postgresql://me:s3cret/db",
        "postgresql://me:s3cret@{}/db?sslmode=wrong",
        "postgresql+nothing://me:s3cret@{}/db",
        "postgre://me:s3cret@{}/db",
        "postgresql:/me:s3cret@{}/db",
        "host=localhost password=s3cret",
        "mysql://me:s3cret@{}/db",
        "mysql://me@{}/db?passwd=s3cret&odd=1",
        "trino://me:s3cret@{}/db",
        "trino://me@{}/db?access_token=s3cret",
    ],
)
def test_no_password_is_ever_shown_or_stored(project, key, url, monkeypatch):
    monkeypatch.setattr("trino.client.sleep", lambda seconds: None)  # between its attempts
    url = url.format(f"127.0.0.1:{free_port()}")
    project.load(matrix(tp=1))
    project.top = {"store": url} if key == "store" else {}
    project.save({"m": project.model | ({"source": url} if key == "source" else {})})
    for command in ("run", "check"):
        result = project.command(command, exits=None)
        assert (result.exit_code in (1, 2), "s3cret" in result.output) == (True, False), (
            result.output
        )
    assert not any(
        b"s3cret" in file.read_bytes()
        for file in project.folder.glob("afterscore.db*")
        if file.is_file()
    )


@pytest.mark.parametrize(
    "text",
    [
        "models: {m: {source:postgresql://me:s3cret@host/db}}",
        "models:\n  m:\n    source: postgresql://me:s3cret@host/db\n   bad: [",
        "store: postgresql://me:s3cret@host/db\nstore: postgresql://me:s3cret@host/db",
        "every: postgresql://me:s3cret@host/db",
        "report: {webhook: 'hooks.example.com/s3cret', email: {password: [s3cret]}}",
    ],
)
def test_a_slip_in_the_yaml_shows_no_password(project, text):
    project.path.write_text(text)
    assert "s3cret" not in project.command("run", exits=2).output


@pytest.mark.parametrize("url", MISTYPED)
def test_a_mistyped_url_is_not_repeated_wherever_it_is_put(project, monkeypatch, url):
    monkeypatch.chdir(project.folder)
    url = url.format(f"127.0.0.1:{free_port()}")

    def refusal(*arguments):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert (result.exit_code in (1, 2), "s3cret" in result.output) == (True, False), (
            result.output
        )
        return result.output

    assert "URL" in refusal("init", url, "--yes", "--force")
    refusal("init", url, url, "--yes", "--force")
    for option in ("--store", "--config"):
        refusal("demo", option, url)
    refusal("report", "--out", url)
    for arguments in ([url], ["run", url], ["show", url], ["show", "m", "--by", url]):
        refusal(*arguments)
    for option in ("--config", "--as-of"):
        refusal("run", option, url)

    as_file = {
        key: project.model[key] | {"table": None, "file": url} for key in ("predictions", "labels")
    }
    for model in (
        project.model | {"source": url},
        project.model | {"timezone": url},
        as_file,
        {url: 1},
    ):
        project.save({"m": model})
        refusal("run")
        refusal("check")


@pytest.mark.parametrize(
    "message",
    [
        "not a database URL, such as postgresql://user@host/db or sqlite:///file.db",
        "cannot mail the report through mail:25: it refused owner@example.com",
        "cannot use the store /data/afterscore.db: the URL has more than one @",
    ],
)
def test_a_message_with_no_password_is_left_whole(message):
    assert without_passwords(message) == message
