"""Opening the server's socket, and running the server on it until it is told to stop."""

import ipaddress
import signal
import socket

import uvicorn
from fastapi import FastAPI

from openset.base.errors import OpensetError, cause_of

# When the server is told to stop, the requests under way get this long to finish.
SHUTDOWN_SECONDS = 15


def listener(host: str, port: int, *, keyed: bool) -> socket.socket:
    """Open a socket that listens on an address.

    Parameters
    ----------
    host : str
        The name or IP address to listen on.
    port : int
        The port, or 0 for any free one.
    keyed : bool
        Whether the server has an API key. Without one, only a loopback address is allowed.

    Returns
    -------
    socket.socket
        The listening socket, which the caller must close.

    Raises
    ------
    OpensetError
        If other machines could reach a server without a key, or the address cannot be used.
    """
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
    # Small answers are sent at once, and are not held back to fill a packet.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


def run(app: FastAPI, bound: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C, and then give the requests under way some time to finish.

    Parameters
    ----------
    app : FastAPI
        The application, from ``make_app``.
    bound : socket.socket
        The listening socket, from ``listener``.
    """
    config = uvicorn.Config(
        app, log_config=None, access_log=False, timeout_graceful_shutdown=SHUTDOWN_SECONDS
    )
    server = uvicorn.Server(config)
    # uvicorn raises these signals again once it has finished, which must not kill the process.
    stop_signals = (signal.SIGINT, signal.SIGTERM)
    old_handlers = [signal.signal(number, server.handle_exit) for number in stop_signals]
    try:
        server.run([bound])
    finally:
        for number, handler in zip(stop_signals, old_handlers, strict=True):
            signal.signal(number, handler)
