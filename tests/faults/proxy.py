"""A TCP relay on loopback that can misbehave."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from types import SimpleNamespace

import sqlalchemy as sa


@contextmanager
def relay(url):
    """Yields a `url` through it. At the bytes `trigger`, it does `fault`: "hang" or "drop"."""
    target = sa.make_url(url)
    state = SimpleNamespace(fault=None, trigger=b"")

    class Handler(BaseRequestHandler):
        def handle(self):
            client, hung = self.request, False
            with socket.create_connection((target.host, target.port)) as server, suppress(OSError):
                while True:
                    [ready, *_] = select.select([client, server], [], [])[0]
                    if not (data := ready.recv(2**16)):
                        return
                    hung |= state.fault == "hang" and state.trigger in data
                    if not hung:
                        (server if ready is client else client).sendall(data)
                    if state.fault == "drop" and state.trigger in data:
                        return

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=[0.02], daemon=True).start()
        state.url = target.set(port=listener.server_address[1]).render_as_string(False)
        try:
            yield state
        finally:
            listener.shutdown()
