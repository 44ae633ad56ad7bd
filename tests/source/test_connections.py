"""TLS, poolers and retries: where a driver's defaults are not enough."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import servers
import sqlalchemy as sa
import trustme
from project import Project, at, cells, matrix, pick

from monitor.config import load
from monitor.errors import AfterscoreError
from monitor.source import open_source
from monitor.store import Busy, open_store


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("certificates"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    for name, host in (("server", "127.0.0.1"), ("client", "me@example.com")):
        authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(
            folder / f"{name}.pem"
        )
    return folder


@pytest.fixture(scope="module")
def mysql_with_tls(certificates):
    files = {"ca": "ca", "cert": "server", "key": "server"}
    with servers.mysql(*(f"--ssl-{k}={certificates}/{v}.pem" for k, v in files.items())) as url:
        with sa.create_engine(url).connect() as connection:
            connection.exec_driver_sql("CREATE USER certified REQUIRE X509")
        yield url


@pytest.mark.slow
@pytest.mark.parametrize(
    ("login", "options", "outcome"),
    [
        ("root@127.0.0.1", "", True),
        ("root@127.0.0.1", "ssl=true", True),
        ("root@127.0.0.1", "ssl_disabled=false", True),
        ("root@127.0.0.1", "ssl-mode=DISABLED", False),
        ("root@127.0.0.1", "ssl_ca={}/ca.pem&ssl_verify_cert=true", True),
        ("root@127.0.0.1", "ssl_ca={}/other.pem&ssl_verify_cert=true", "certificate verify failed"),
        ("root@127.0.0.1", "ssl_mode=VERIFY_IDENTITY", "certificate verify failed"),
        ("root@localhost", "ssl_ca={}/ca.pem", "Hostname mismatch"),
        ("root@localhost", "ssl_ca={}/ca.pem&ssl_check_hostname=false", True),
        ("root@localhost", "ssl_ca={}/other.pem&ssl_mode=verify_ca", "certificate verify failed"),
        ("certified@127.0.0.1", "ssl=true", "Access denied"),
        ("certified@127.0.0.1", "ssl_ca={0}/ca.pem&ssl_cert={0}/client.pem", True),
        ("root@127.0.0.1", "ssl_ca={}/none.pem", "cannot use the URL's ssl_ca"),
        ("root@127.0.0.1", "ssl_verify_crt=true", "did you mean 'ssl_verify_cert'?"),
    ],
)
def test_mysqls_tls_options(mysql_with_tls, certificates, tmp_path, login, options, outcome):
    url = f"{mysql_with_tls.replace('root@127.0.0.1', login)}/?{options.format(certificates)}"
    model = load(Project(tmp_path, "mysql", url).path).model("m")
    try:
        with open_source(model) as source:
            [(_, cipher)] = source.fetch(sa.text("SHOW SESSION STATUS LIKE 'Ssl_cipher'"))
        found = bool(cipher)
    except AfterscoreError as error:
        found = str(error)
    assert found is outcome or outcome in found


def test_tls_that_is_asked_for_is_never_gone_without(on):
    project = on("mariadb")  # which has no certificate
    project.url += "?ssl=true"
    project.configure()
    assert "SSL is required" in project.run(exits=1).stderr


@pytest.mark.parametrize("kind", ["mariadb", pytest.param("mysql", marks=pytest.mark.slow)])
def test_long_ids_are_compared_whole_beside_a_column_of_points(on, kind):
    project, ids = on(kind), ["x" * 3000 + end for end in "ab"]
    project.write("predictions", {"id": ids, "time": at(), "predicted": 1})
    project.write("labels", {"id": ids[:1], "label": 1, "labelled_at": at(1)})
    project.sql(
        "ALTER TABLE predictions ADD place POINT", "UPDATE predictions SET place = POINT(1, 2)"
    )
    project.run()
    assert pick(project.total(), "tp", "pending") == (1, 1)
    project.command("init", project.url, "--force", "--label", "label", "--unlabelled", "sampled")


@contextmanager
def trino_gateway(context=None, refusals=()):
    """Answers any statement with the number 1, by Trino's protocol, after each of the `refusals`.

    It yields its port, and a list that fills with the Authorization header of each request.
    """
    logins, statuses = [], iter(refusals)
    integer = {"type": "integer", "typeSignature": {"rawType": "integer", "arguments": []}}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            logins.append(self.headers["Authorization"])
            self.send_response(next(statuses, 200))
            self.end_headers()
            result = {"columns": [{"name": "n", **integer}], "data": [[1]]}
            self.wfile.write(json.dumps({"id": "q", "infoUri": "", "stats": {}} | result).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port, logins
        finally:
            server.shutdown()


def ask_trino(folder, url):
    with open_source(load(Project(folder, "trino", url).path).model("m")) as source:
        return source.fetch(sa.text("SELECT 1"))


def test_trino_gets_a_password_over_tls_on_any_port(tmp_path, certificates, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "server.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificates / "ca.pem"))
    with trino_gateway(context) as (port, logins):
        assert ask_trino(tmp_path, f"trino://me:s3cret@127.0.0.1:{port}/lake") == [(1,)]
        assert logins[0].startswith("Basic ")
        assert ask_trino(tmp_path, f"trino://me@127.0.0.1:{port}/lake?http_scheme=https") == [(1,)]


@pytest.mark.parametrize(("options", "words"), [("", "SSL"), ("?http_scheme=http", "unencrypted")])
def test_trino_never_gets_a_password_in_the_clear(tmp_path, monkeypatch, options, words):
    monkeypatch.setattr("trino.client.sleep", lambda _: None)
    with trino_gateway() as (port, logins), pytest.raises(AfterscoreError, match=words):
        ask_trino(tmp_path, f"trino://me:s3cret@127.0.0.1:{port}/lake{options}")
    assert logins == []


def test_a_request_to_trino_is_repeated_while_its_gateway_is_busy(tmp_path):
    with trino_gateway(refusals=[502, 503, 504]) as (port, _):
        assert ask_trino(tmp_path, f"trino://me@127.0.0.1:{port}/lake") == [(1,)]


def test_source_and_store_behind_pgbouncer_in_transaction_mode(on_postgres):
    project = on_postgres
    project.load(matrix(1, 2, 3, 4))
    with servers.pgbouncer(project.url, pool_size=3) as url:
        project.configure(top={"store": url})
        project.save({"m": project.model | {"source": url}})
        for arguments in (["check"], ["run"], ["run", "--full"], ["run"], ["check"]):
            project.command(*arguments)
        assert cells(project.total()) == (1, 2, 3, 4)
        with open_source(load(project.path).model("m")) as source:
            assert {source.fetch(sa.select(sa.literal(1)))[0][0] for _ in range(20)} == {1}

        pooled, direct = (open_store(sa.make_url(u)) for u in (url, project.url))
        with pooled.writing("m") as writer:
            for store in (pooled, direct):
                with pytest.raises(Busy), store.writing("m"):
                    pass
            project.sql(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'"
            )
            with pytest.raises(sa.exc.OperationalError), writer.connection.begin():
                writer.connection.exec_driver_sql("DELETE FROM afterscore_days")
        assert project.sql("SELECT count(*) FROM afterscore_days") == [(1,)]

        # Nothing of ours stays with the connections that others will get.
        with sa.create_engine(url, isolation_level="AUTOCOMMIT").connect() as other:
            assert {other.exec_driver_sql("SHOW statement_timeout").scalar() for _ in "abc"} == {
                "0"
            }
        assert project.sql("SELECT pid FROM pg_locks WHERE locktype = 'advisory'") == []


@pytest.mark.slow
def test_check_says_that_a_pool_of_one_is_too_small(project, new_postgres):
    project.load(matrix(1, 2, 3, 4))
    with servers.pgbouncer(new_postgres(), pool_size=1) as url:
        project.configure(top={"store": url})
        assert "raise the pool's size" in project.command("check", exits=1).stdout
