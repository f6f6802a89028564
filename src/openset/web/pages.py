"""HTML pages that need no network: a package's ``page.html``, with its script and style inside."""

import json
from base64 import b64encode
from hashlib import sha256

from openset.web.scripts import linked_script
from openset.workflows.drawing import COLOURS, LEVELS


def embedded(value: object) -> str:
    """Write a value as JSON that cannot end the script element that it stands in."""
    from jinja2.utils import htmlsafe_json_dumps

    text = htmlsafe_json_dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return str(text).encode(errors="backslashreplace").decode()


def render(package: str, **values: object) -> bytes:
    """Fill a package's page with escaped values. The browser may run its own script alone."""
    from jinja2 import ChoiceLoader, Environment, PackageLoader

    script = linked_script(f"{package.rpartition('.')[2]}/page/main.js")
    loader = ChoiceLoader([PackageLoader(name, "page") for name in (package, __package__)])
    pages = Environment(loader=loader, autoescape=True)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    values["heat"] = json.dumps({"levels": LEVELS, "colours": COLOURS})
    text = pages.get_template("page.html").render(script=script, digest=digest, **values)
    return text.encode(errors="backslashreplace")
