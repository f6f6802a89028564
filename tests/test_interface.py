"""Every name, argument and flag that a release offered is still there, and no other slips in."""

import inspect
from pathlib import Path

import typer.main

import openset
from openset.cli import _app

LISTED = Path(__file__).with_name("interface.txt")


def calls():
    for name in openset.__all__:
        thing = getattr(openset, name)
        if inspect.isclass(thing) and issubclass(thing, BaseException):
            yield f"{name}({thing.__base__.__name__})"
            continue
        members = inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else []
        public = [(f"{name}.{n}", m) for n, m in members if n[0] != "_" and "_request" not in n]
        for title, function in [(name, thing), *public]:
            signature = inspect.signature(function)
            bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
            yield f"{title}{inspect.Signature(bare)}"


def commands():
    for name, command in typer.main.get_command(_app([])).commands.items():
        for each in command.params:
            yield f"openset {name} {' '.join(each.opts + each.secondary_opts)}"


def test_the_interface_is_the_one_listed():
    """A line of interface.txt may be added, or gain optional arguments; none may go."""
    assert [*calls(), *commands()] == LISTED.read_text().splitlines()


if __name__ == "__main__":
    print(*calls(), *commands(), sep="\n")
