"""As much of BigQuery's REST API as runs a query and cancels it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import trustme


def key_file(folder):
    """Writes the key of a service account that nobody knows."""
    key = {"client_email": "me@example.com", "token_uri": "http://127.0.0.1:1"}
    key["private_key"] = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()
    (folder / "key.json").write_text(json.dumps(key))
    return str(folder / "key.json")


@contextmanager
def bigquery(answer):
    """Yields its URL, and its jobs by id. A result comes two rows at a time.

    `answer` takes a statement, and gives its columns' types by name and its rows. If it gives
    None, the job runs until it is cancelled.
    """
    jobs = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            *_, id_, last = urlsplit(self.path).path.split("/")
            if last == "cancel":
                jobs[id_]["status"] = {"state": "DONE", "errorResult": {"reason": "stopped"}}
                return self.reply({"job": jobs[id_]})
            job = json.loads(body)
            is_done = answer(job["configuration"]["query"]["query"]) is not None
            job["status"] = {"state": "DONE" if is_done else "RUNNING"}
            jobs[job["jobReference"]["jobId"]] = job
            return self.reply(job)

        def do_GET(self):
            url = urlsplit(self.path)
            *_, kind, id_ = url.path.split("/")
            job = jobs[id_]
            if kind == "jobs":
                return self.reply(job)
            page = {"jobReference": job["jobReference"]}
            if not (result := answer(job["configuration"]["query"]["query"])):
                threading.Event().wait(0.05)
                return self.reply(page | {"jobComplete": job["status"]["state"] == "DONE"})
            types, rows = result
            start = int(parse_qs(url.query).get("pageToken", [0])[0])
            page["schema"] = {"fields": [{"name": n, "type": t} for n, t in types.items()]}
            page["rows"] = [{"f": [{"v": v} for v in row]} for row in rows[start : start + 2]]
            if start + 2 < len(rows):
                page["pageToken"] = str(start + 2)
            return self.reply(page | {"jobComplete": True, "totalRows": str(len(rows))})

        def reply(self, content):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", jobs
        finally:
            server.shutdown()
