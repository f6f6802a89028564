"""Making HTML pages that load nothing from the network, since their script and style are inside."""

import json
from base64 import b64encode
from hashlib import sha256

from openset.web.scripts import join_modules
from openset.workflows.drawing import COLOURS, LEVELS


def embedded_json(value: object) -> str:
    r"""Write a value as JSON that is safe to put inside a ``<script>`` element.

    Characters such as ``<`` are escaped, so no file name or class name can close the element.

    Parameters
    ----------
    value : object
        The data for a page: anything that JSON can hold, without NaN or infinity.

    Returns
    -------
    str
        The JSON, with no spaces between its items.

    Examples
    --------
    >>> print(embedded_json({"name": "</script>"}))
    {"name":"\u003c/script\u003e"}
    """
    from jinja2.utils import htmlsafe_json_dumps

    text = htmlsafe_json_dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    # A file name that is not valid UTF-8 holds lone surrogates, which become JSON escapes here.
    return str(text).encode(errors="backslashreplace").decode()


def render(package: str, **values: object) -> bytes:
    """Fill in a package's ``page/page.html``, and put its JavaScript inside.

    The page's Content-Security-Policy names that script by its hash, so the browser runs no other.

    Parameters
    ----------
    package : str
        The full name of the package whose page is wanted, such as ``"openset.web.report"``.
    **values : object
        The template's variables. They are escaped unless the template marks them as safe.

    Returns
    -------
    bytes
        The whole page, in UTF-8.
    """
    from jinja2 import ChoiceLoader, Environment, PackageLoader

    folder = package.rpartition(".")[2]
    script = join_modules(f"{folder}/page/main.js")
    loader = ChoiceLoader([PackageLoader(name, "page") for name in (package, __package__)])
    templates = Environment(loader=loader, autoescape=True)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    # The colour scale of the heatmaps, which page/heatmap.js reads.
    values["heat"] = json.dumps({"levels": LEVELS, "colours": COLOURS})
    text = templates.get_template("page.html").render(script=script, digest=digest, **values)
    return text.encode(errors="backslashreplace")
