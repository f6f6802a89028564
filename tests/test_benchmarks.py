"""The benchmarks are listed, indexed and importable. None of them is run."""

import ast
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from typer.testing import CliRunner

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "benchmarks"
FILES = sorted(path for path in FOLDER.glob("*/[a-z]*.py") if path.parent.name != "helpers")
NAMES = sorted(path.stem for path in FILES)
PEERS = ("anomalib", "cleanlab", "cleanvision", "faiss", "pyod", "pytorch_ood", "rdata")


@pytest.fixture
def benchmarks(monkeypatch):
    """Runs 'python -m benchmarks' in this process, as if no peer were installed."""
    monkeypatch.syspath_prepend(ROOT)
    for peer in PEERS:
        monkeypatch.setitem(sys.modules, peer, None)
    main = import_module("benchmarks.__main__").main
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_every_benchmark_is_listed_once_with_a_summary(benchmarks):
    result = benchmarks()
    assert result.exit_code == 0
    assert NAMES
    assert sorted(re.findall(r"^  (\w+)  +\S", result.output, re.MULTILINE)) == NAMES


def test_the_index_has_one_row_for_each_benchmark():
    index = (FOLDER / "README.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^\| `(\w+)` \|", index, re.MULTILINE)) == NAMES


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_benchmark_imports_quietly_and_shows_its_help(benchmarks, path):
    result = benchmarks(path.stem, "--help")
    assert result.exit_code == 0
    assert result.output.startswith(f"Usage: python -m benchmarks {path.stem} ")
    summary = ast.get_docstring(ast.parse(path.read_bytes())).partition("\n")[0]
    assert "".join(summary.split()) in "".join(result.output.split())


def test_the_names_that_are_imported_inside_functions_exist_too():
    for path in FOLDER.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "openset":
                names = [alias.name for alias in node.names]
                module = __import__(node.module, fromlist=names)
                assert all(hasattr(module, name) for name in names), (path, names)


def test_an_unknown_name_is_refused(benchmarks):
    result = benchmarks("nonesuch")
    assert result.exit_code == 2
    assert "no benchmark named 'nonesuch'" in result.output


def test_a_missing_peer_is_named_before_any_work(benchmarks, tmp_path):
    result = benchmarks("peer_accuracy", str(tmp_path))
    assert result.exit_code == 1
    assert result.output.startswith("error: cannot import pyod, pytorch_ood;")


def test_a_peer_starts_without_openset(tmp_path):
    (tmp_path / "openset.py").write_text("raise ImportError('openset is not installed')")
    command = [sys.executable, "-m", "benchmarks", "peer_pyod", "--help"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run(command, cwd=ROOT, env=environment, check=True, capture_output=True)
