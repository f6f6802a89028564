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


def linked_script(entry: str) -> str:
    """Join the module at this path, below the package ``web``, with all that it imports."""
    modules: dict[str, str] = {}
    _add(entry, modules, importers=())
    return "\n".join(['"use strict";', "{", "const modules = {};", *modules.values(), "}"])


def _add(path: str, modules: dict[str, str], importers: tuple[str, ...]) -> None:
    """Put the module after those that it imports."""
    if path in importers:
        raise ValueError(f"these modules import each other: {' > '.join([*importers, path])}")
    if path in modules:
        return

    def imported(statement: re.Match[str]) -> str:
        other = posixpath.normpath(posixpath.join(posixpath.dirname(path), statement[2]))
        _add(other, modules, (*importers, path))
        names = re.sub(r"\sas\s", ": ", statement[1])
        return f"const {names} = modules[{json.dumps(other)}];"

    source = files(__package__).joinpath(*path.split("/")).read_text("utf-8")
    exported = ", ".join(name for _, name in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(imported, source))
    if other_form := _OTHER_FORM.search(body):
        raise ValueError(f"{path} has a statement that cannot be joined: {other_form[0]}")
    modules[path] = (
        f"modules[{json.dumps(path)}] = (() => {{\n{body}\nreturn {{ {exported} }};\n}})();"
    )
