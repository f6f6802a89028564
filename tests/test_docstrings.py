"""Every public name in the source is explained in scikit-learn's style, and the examples run."""

import ast
import doctest
from importlib import import_module
from pathlib import Path

import griffe
import pytest

import openset

SOURCE = Path(openset.__file__).parent
FILES = sorted(SOURCE.rglob("*.py"))
PACKAGES = sorted(path.parent.name for path in SOURCE.glob("*/__init__.py"))


def module_name(path):
    parts = path.relative_to(SOURCE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def parsed():
    return griffe.load("openset", search_paths=[SOURCE.parent], allow_inspection=False)


def sections_of(thing):
    """Give the sections of a docstring by their kind, such as "parameters" or "returns"."""
    sections = thing.docstring.parse("numpy", warnings=False) if thing.docstring else []
    return {section.kind.value: section.value for section in sections}


def names_in(section):
    return [entry.name.lstrip("*") for entry in section if entry.description.strip()]


def parameters_of(function):
    return [each.name for each in function.parameters if each.name not in ("self", "cls")]


def raises_directly(function):
    """Whether the function's own body raises an error, which is not just passed on."""
    statements = ast.walk(ast.parse(function.source))
    return any(isinstance(each, ast.Raise) and each.exc for each in statements)


def overrides(member):
    """Whether a base class in the package has this member, and so has explained it."""
    return member.parent.is_class and any(
        member.name in base.members for base in member.parent.mro()
    )


def is_command(function):
    """Whether it is a command, whose docstring and annotations are its ``--help``."""
    return function.path.startswith("openset.cli.") and any(
        str(each.annotation).startswith(("Annotated[", "options.")) for each in function.parameters
    )


def faults_of_function(function):
    if overrides(function) and not function.docstring:
        return
    if not function.docstring:
        yield "has no docstring"
        return
    if is_command(function):
        return
    sections = sections_of(function)
    explained = names_in(sections.get("parameters", []))
    if explained != parameters_of(function) and (explained or not overrides(function)):
        yield f"explains the parameters {explained}, but has {parameters_of(function)}"
    if overrides(function):
        return
    gives_nothing = str(function.returns) in ("None", "NoReturn", "Iterator[None]")
    if not gives_nothing and not {"returns", "yields"} & sections.keys():
        yield "does not say what it returns or yields"
    if raises_directly(function) and "raises" not in sections:
        yield "does not say what it raises"


def fields_of(kind):
    """Give the public fields that the body of a dataclass, a named tuple or a model declares."""
    (definition,) = ast.parse(kind.source).body
    declared = [each.target.id for each in definition.body if isinstance(each, ast.AnnAssign)]
    return [name for name in declared if name[0] != "_" and not overrides(kind[name])]


def faults_of_class(kind):
    if not kind.docstring:
        yield "has no docstring"
        return
    sections = sections_of(kind)
    explained = names_in([*sections.get("parameters", []), *sections.get("attributes", [])])
    expected = fields_of(kind)
    constructor = kind.members.get("__init__")
    if constructor and constructor.lineno:
        expected += parameters_of(constructor)
    if missing := [name for name in expected if name not in explained]:
        yield f"does not explain {missing}"


def faults_within(parent):
    for member in parent.members.values():
        if member.is_alias or member.name.startswith("_"):
            continue
        if member.is_module:
            faults = [] if member.docstring else ["has no docstring"]
        elif member.is_class:
            faults = faults_of_class(member)
        elif member.is_function:
            faults = faults_of_function(member)
        elif {"property", "cached"} & member.labels and not overrides(member):
            faults = [] if member.docstring else ["has no docstring"]
        else:
            continue
        yield from (f"{member.path} {fault}" for fault in faults)
        if member.is_module or member.is_class:
            yield from faults_within(member)


@pytest.mark.parametrize("package", PACKAGES)
def test_public_names_are_explained(parsed, package):
    faults = list(faults_within(parsed[package]))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "name", [module_name(path) for path in FILES if ">>>" in path.read_text(encoding="utf-8")]
)
def test_examples_give_what_they_show(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    results = doctest.testmod(import_module(name), optionflags=flags)
    assert results.attempted
    assert not results.failed, capsys.readouterr().out
