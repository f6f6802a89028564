"""From an address to a running server."""

import ipaddress
import signal
import socket

import uvicorn
from fastapi import FastAPI

from openset.base.errors import OpensetError, cause_of

LAST_SECONDS = 15


def listener(host: str, port: int, *, keyed: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (keyed or ipaddress.ip_address(address[0]).is_loopback):
            raise OpensetError(
                f"other machines can reach {host}, so it needs an API key; set OPENSET_API_KEY"
            )
        bound = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise OpensetError(
            f"cannot listen on {host} port {port}: {cause_of(error)}; change --host or --port"
        ) from error
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


def run(app: FastAPI, bound: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C, and give the requests under way some seconds more."""
    config = uvicorn.Config(
        app, log_config=None, access_log=False, timeout_graceful_shutdown=LAST_SECONDS
    )
    server = uvicorn.Server(config)
    stops = signal.SIGINT, signal.SIGTERM  # uvicorn raises them again once it has finished
    before = [signal.signal(number, server.handle_exit) for number in stops]
    try:
        server.run([bound])
    finally:
        for number, handler in zip(stops, before, strict=True):
            signal.signal(number, handler)
