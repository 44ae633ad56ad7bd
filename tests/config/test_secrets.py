"""No password is shown or stored, wherever it was typed and however it was mistyped."""

import pytest
from project import matrix
from servers import free_port
from sqlalchemy import make_url
from typer.testing import CliRunner

from monitor.cli import app
from monitor.config import load
from monitor.config.engines import describe, secrets_of
from monitor.errors import UsageError, without_passwords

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
    'host={} password = "a s3cret"',
    "Server={};Pwd={{a; s3cret}};",
    "postgres//{}/db?password=ab&s3cret",
    "postgres//{}/db?password=ab&s3cret=x",
    "bigquery//{}/ml?credentials_base64=s3cret",
    "snowflake//{}/ml?private_key=s3cret",
    "trino//{}/ml?apiKey=s3cret",
]


@pytest.mark.parametrize("key", ["source", "store"])
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:s3cret@{}/db",
        "postgresql://me:a%40s3cret%2F@{}/db",
        "postgresql://me@{}/db?password=s3cret",
        "postgresql://me@{}/db?password=ab&s3cret",
        "postgresql://me@{}/db?password=ab&s3cret=x",
        "postgresql://me@{}/db?password=ab&c=d&s3cret=x",
        "mysql://me@{}/db?password=ab&s3cret=x",
        "postgresql://me@{}/db?credentials_base64=s3cret",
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
        "report: {webhook: 'https://hooks.example.com:s3cret/path'}",
    ],
)
def test_a_slip_in_the_yaml_shows_no_password(project, text):
    project.path.write_text(text)
    assert "s3cret" not in project.command("run", exits=2).output


@pytest.mark.parametrize(
    "password",
    [
        *(f"{mark}s3cret" for mark in ("*", "!", "!!", "@", "`", "%", "|", ">", "'", "[", "{")),
        *(f"!!{tag} s3cret" for tag in ("int", "float", "bool", "timestamp", "binary", "set")),
        *(f"ab{mark}s3cret" for mark in (",", ", ", ": ", "}", ",*", ",!")),
        "!s3cret!x y",
        "*s3cret'x",
        "{{s3cret}}",
        "[&a s3cret, &a s3cret]",
        '"\\s3cret"',
    ],
)
@pytest.mark.parametrize("layout", ["\n    password: {}\n", " {{password: {}}}\n"])
def test_a_password_that_yaml_takes_for_syntax_is_not_shown(project, recwarn, layout, password):
    project.path.write_text("report:\n  email:" + layout.format(password))
    said = project.command("run", exits=2).output
    assert str(project.path) in said
    assert "s3cret" not in said + "".join(str(warning.message) for warning in recwarn)


@pytest.mark.parametrize(
    ("rest", "advice"), [("a@s3cret", "@ as %40"), ("a&s3cret", "& as %26"), ("a@s3cret/b", "%40")]
)
def test_a_password_option_that_would_be_cut_in_two_is_refused(project, rest, advice):
    """Nothing connects here. The part after the @ would otherwise be looked up as the host."""
    project.url = f"postgresql://me@127.0.0.1:1/db?password={rest}"
    project.configure()
    with pytest.raises(UsageError, match=advice) as refusal:
        load(project.path)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    "name",
    [
        "password",
        "PWD",
        "sslpassword",
        "access_token",
        "credentials_base64",
        "credentials_info",
        "private_key",
        "apiKey",
        "aws_secret_access_key",
        "private_key_file_pwd",
        "http_headers",
        "odbc_connect",
        "sig",
        "passphrase",
    ],
)
def test_a_secret_option_is_one_in_messages_in_drivers_errors_and_for_init(name):
    url = make_url(f"other://host/db?{name}=a%5Cs3cret")
    assert secrets_of(url) == {"a\\s3cret"}
    assert without_passwords(f"no file x?{name}=s3cret") == f"no file x?{name}=***"
    assert without_passwords(f"'x?{name}=a s3cret' is odd") == f"'x?{name}=***' is odd"
    assert describe(ValueError(f"bad value {url.query[name]!r}"), url) == "bad value '***'"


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
        "no file matches logs/passenger_class=1/bypass=no/design=a/*.csv; try header=true",
    ],
)
def test_a_message_with_no_password_is_left_whole(message):
    assert without_passwords(message) == message
