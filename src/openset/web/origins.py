"""Keeping the pages of other sites away from a server that listens on loopback.

Any page that the user visits can make the browser call such a server. That shows in the request's
``Origin``. It can also read the answers, if it points a name of its own at 127.0.0.1. That shows in
the request's ``Host``.
"""

import ipaddress
import re

_HOST = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:]+))(?::\d+)?")


def is_own_request(host: str | None, origin: str | None, own_name: str = "localhost") -> bool:
    """Tell from its headers whether a request is for this machine, and from no other site's page.

    ``own_name`` is the name that the user told the server to listen on. Any port will do, since a
    tunnel may change it.
    """
    if not (parts := _HOST.fullmatch(host or "")) or origin not in (None, f"http://{host}"):
        return False
    name = (parts["bracketed"] or parts["plain"]).lower()
    if name in ("localhost", own_name.lower()):
        return True
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
