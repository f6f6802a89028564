"""Joining a page's JavaScript modules into the one script that the page holds.

The sources are ordinary ES modules, so editors and checkers understand them. A report must be one
file, and its Content-Security-Policy allows one script by its hash. So each module is put into a
function here, and users need no build step. Two forms are understood, at the start of a line:

    import { one, other } from "./relative/path.js";
    export function name ...    (also async function, const and class)

Modules may not import each other in a circle.
"""

import json
import posixpath
import re
from importlib.resources import files

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "(\.[^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function|const|class) (\w+))", re.MULTILINE)
_OTHER_FORM = re.compile(r"^(import|export)\b.*", re.MULTILINE)


def join_modules(entry: str) -> str:
    """Join a JavaScript module and all that it imports into one script.

    Parameters
    ----------
    entry : str
        The module's path from the folder of ``openset.web``, such as ``"report/page/main.js"``.

    Returns
    -------
    str
        A script with no imports, which runs each module once, after the modules that it imports.

    Raises
    ------
    ValueError
        If modules import each other in a circle, or an import or export has an unsupported form.
    """
    modules: dict[str, str] = {}
    _add_module(entry, modules, importers=())
    return "\n".join(['"use strict";', "{", "const modules = {};", *modules.values(), "}"])


def _add_module(path: str, modules: dict[str, str], importers: tuple[str, ...]) -> None:
    """Add a module's code to ``modules``, after the code of the modules that it imports.

    ``importers`` is the chain of modules that led here, in which a circle shows.
    """
    if path in importers:
        raise ValueError(f"these modules import each other: {' > '.join([*importers, path])}")
    if path in modules:
        return

    def link_import(statement: re.Match[str]) -> str:
        """Add the imported module, and give the JavaScript that replaces the import statement."""
        imported_path = posixpath.normpath(posixpath.join(posixpath.dirname(path), statement[2]))
        _add_module(imported_path, modules, (*importers, path))
        names = re.sub(r"\sas\s", ": ", statement[1])
        return f"const {names} = modules[{json.dumps(imported_path)}];"

    source = files(__package__).joinpath(*path.split("/")).read_text("utf-8")
    exported = ", ".join(name for _, name in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(link_import, source))
    other_form = _OTHER_FORM.search(body)
    if other_form:
        raise ValueError(f"{path} has a statement that cannot be joined: {other_form[0]}")
    modules[path] = (
        f"modules[{json.dumps(path)}] = (() => {{\n{body}\nreturn {{ {exported} }};\n}})();"
    )
