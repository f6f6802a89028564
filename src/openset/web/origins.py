"""Keeping the pages of other sites away from a server that listens only on this machine.

Any page that the user visits can make the browser call such a server, which shows in the request's
``Origin`` header. That page can also read the answers if its site points one of its own domain
names at 127.0.0.1 (DNS rebinding), which shows in the request's ``Host`` header.
"""

import ipaddress
import re

# A Host header: a name, or an IPv6 address in brackets, and perhaps a port.
_HOST = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:]+))(?::\d+)?")


def is_own_request(host: str | None, origin: str | None, own_name: str = "localhost") -> bool:
    """Tell whether a request is addressed to this machine, and comes from no other site's page.

    Any port is accepted, since a tunnel may change the port.

    Parameters
    ----------
    host : str or None
        The request's ``Host`` header. A request without one is not accepted.
    origin : str or None
        The request's ``Origin`` header, or None if it has none, as when a program sends it.
    own_name : str, default="localhost"
        The name that the user told the server to listen on. It is accepted beside ``localhost``
        and the loopback addresses.

    Returns
    -------
    bool
        Whether the request may be answered.

    Examples
    --------
    >>> is_own_request("127.0.0.1:8000", None)
    True
    >>> is_own_request("127.0.0.1:8000", "http://example.com")
    False
    """
    parts = _HOST.fullmatch(host or "")
    if not parts or origin not in (None, f"http://{host}"):
        return False
    name = (parts["bracketed"] or parts["plain"]).lower()
    if name in ("localhost", own_name.lower()):
        return True
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
