"""Which benchmarks there are. They are read and not imported, so that listing them is quick."""

import ast
from pathlib import Path
from typing import NamedTuple

# The folders that hold benchmarks, in the order in which they are listed.
TOPICS = (
    "recognition",
    "false_alarms",
    "inspection",
    "auditing",
    "other_inputs",
    "papers",
    "performance",
    "peers",
)
_FOLDER = Path(__file__).parent


class Benchmark(NamedTuple):
    """A benchmark's name, the folder that it lies in, and the first line of its help."""

    name: str
    topic: str
    summary: str

    @property
    def module(self) -> str:
        """The name by which it is imported."""
        return f"benchmarks.{self.topic}.{self.name}"


def find_benchmarks() -> dict[str, Benchmark]:
    """Find every benchmark, and return them by name."""
    return {
        path.stem: Benchmark(path.stem, topic, _summary_of(path))
        for topic in TOPICS
        for path in sorted((_FOLDER / topic).glob("[a-z]*.py"))
    }


def write_listing() -> str:
    """Write a heading for each topic, and under it a line for each of its benchmarks."""
    benchmarks = find_benchmarks()
    width = max(map(len, benchmarks))
    lines = []
    for topic in TOPICS:
        lines.append(_summary_of(_FOLDER / topic / "__init__.py").removesuffix(".") + ":")
        for benchmark in benchmarks.values():
            if benchmark.topic == topic:
                lines.append(f"  {benchmark.name:{width}}  {benchmark.summary}")
        lines.append("")
    lines.append("'python -m benchmarks NAME --help' explains one, and says what it needs.")
    return "\n".join(lines)


def _summary_of(path: Path) -> str:
    docstring = ast.get_docstring(ast.parse(path.read_bytes())) or ""
    return docstring.partition("\n")[0]
