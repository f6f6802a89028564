"""The manual's examples run, on small made-up data, and its commands have only real flags."""

import re
import shlex
import shutil
import subprocess
import sys
import types
import warnings
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import pytest
import typer.main
from workspace import BACKBONES, write_workspace

from openset import OpensetWarning
from openset.cli import _app, expand_wildcards
from openset.scorers.registry import SCORERS

REPOSITORY = Path(__file__).parents[2]
DOCS = REPOSITORY / "docs"
ALL_PAGES = [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md"))]
PAGES_THAT_RUN = [
    REPOSITORY / "README.md",
    DOCS / "tutorial.md",
    DOCS / "add-a-scorer.md",
    DOCS / "reference/python.md",
    *sorted(DOCS.glob("guides/*.md")),
]
BLOCK = re.compile(r"(<!-- not run: .+? -->\n)?```(sh|python)\n((?s:.*?))```")


class Block(NamedTuple):
    is_exempt: bool
    language: str
    text: str


def blocks_of(page):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [Block(bool(remark), language, text) for remark, language, text in found]


def commands_in(block):
    lines = block.text.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def name_of(page):
    return page.relative_to(REPOSITORY).as_posix()


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    with chdir(folder):
        write_workspace()
    return folder


@pytest.fixture
def run_command(openset, workspace, monkeypatch):
    """Runs one line of a shell block, as a shell would."""

    def run(program, *arguments):
        if program == "openset":
            trains = {"fd", "--tune"} & set(arguments)
            outcome = openset(*expand_wildcards(arguments), *(["--steps", 2] if trains else []))
            assert outcome.status == 0, f"{shlex.join(arguments)}\n{outcome.err}"
        elif program == "cd":
            monkeypatch.chdir(*arguments)
            for name in BACKBONES:
                shutil.copytree(workspace / name, name)
        else:
            subprocess.run(
                [sys.executable if program == "python" else program, *arguments], check=True
            )

    return run


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES_THAT_RUN if not all(block.is_exempt for block in blocks_of(page))],
    ids=name_of,
)
def test_a_page_runs_from_top_to_bottom(page, workspace, run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "clone"))
    Path("docs").mkdir()
    shutil.copy(DOCS / "draw_washers.py", "docs")
    program = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, program.__name__, program)

    for block in blocks_of(page):
        if block.is_exempt:
            continue
        if block.language == "sh":
            for command in commands_in(block):
                run_command(*command)
            continue
        with warnings.catch_warnings(action="ignore", category=OpensetWarning):
            exec(block.text, vars(program))
        if hasattr(program, "Manhattan"):  # the page then has its reader edit the registry
            monkeypatch.setitem(SCORERS, "manhattan", program.Manhattan)


def test_every_command_in_the_manual_exists_and_has_its_flags():
    commands = typer.main.get_command(_app([])).commands
    written = []
    for page in ALL_PAGES:
        shell = [block for block in blocks_of(page) if block.language == "sh"]
        written += [" ".join(words) for block in shell for words in commands_in(block)]
        written += re.findall(r"`(openset [a-z]+[^`]*)`", page.read_text(encoding="utf-8"))
    ours = [line for line in written if line.startswith("openset ")]
    assert len(ours) > 100
    for line in ours:
        parameters = commands[line.split()[1]].params
        flags = {flag for each in parameters for flag in each.opts + each.secondary_opts}
        assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", line)) <= flags, line
