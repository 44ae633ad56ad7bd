"""This is the HTTP server. Slow or idle clients hold no thread, and cannot keep others out."""

import socket
from typing import Any
from wsgiref.types import WSGIApplication

from waitress.server import TcpWSGIServer

from monitor.config import Address
from monitor.errors import AfterscoreError

_MOST_CONNECTIONS = 800  # under the usual limit of 1,024 open files, with room for the passes
_SETTINGS: dict[str, Any] = {
    "ident": "afterscore",
    "max_request_body_size": 1024,
    "max_request_header_size": 16_384,
    "connection_limit": _MOST_CONNECTIONS + 100,
    "asyncore_use_poll": True,
    "channel_timeout": 30,
    "cleanup_interval": 5,
    "outbuf_high_watermark": 2**30,
}


class Listener(TcpWSGIServer):
    """When it is full, each new connection takes the place of the oldest that it is not serving."""

    active_channels: Any  # channels by their file descriptor, which its stubs get wrong

    def __init__(self, application: WSGIApplication, address: Address) -> None:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            bound = socket.create_server(address, family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise AfterscoreError(f"cannot listen on {address}: {cause}") from None
        self.address = Address(address.host, bound.getsockname()[1])
        about = (bound.family, bound.type, bound.proto, bound.getsockname())
        super().__init__(application, _sock=bound, bind_socket=False, sockinfo=about, **_SETTINGS)

    def handle_accept(self) -> None:
        super().handle_accept()
        if len(self.active_channels) > _MOST_CONNECTIONS:
            idle = [channel for channel in self.active_channels.values() if not channel.requests]
            min(idle, key=lambda channel: channel.creation_time).handle_close()
