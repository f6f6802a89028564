"""Call graphs a second, and the cost of a million calls in each file format.

It times 'openset predict' as a whole process on a folder of graphs. It then writes one random graph
of a million calls in each format, and measures the time and the peak memory of predicting that.

It needs a model of call graphs, and Linux or macOS.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import numpy as np
from typer import Argument

from benchmarks.helpers.command_line import ModelFile, command
from benchmarks.helpers.processes import OPENSET, run_measured

CALLS = 1_000_000
FUNCTIONS = CALLS // 5


class Format(NamedTuple):
    """The text before the calls, the template of one call, and the text after them."""

    opening: str
    call: str
    closing: str


FORMATS = {
    "numbers.edgelist": Format("", "{} {}\n", ""),
    "names.csv": Format("caller,callee\n", "sub_{},sub_{}\n", ""),
    "calls.graphml": Format(
        "<graphml><graph>", '<edge source="{}" target="{}"/>\n', "</graph></graphml>"
    ),
    "calls.gml": Format("graph [ directed 1\n", "edge [ source {} target {} ]\n", "]"),
    "calls.dot": Format("digraph {\n", "n{} -> n{};\n", "}"),
    "calls.json": Format('{"edges": [', '{{"source": {}, "target": {}}},\n', "[0, 1]]}"),
}


def write_large_graph(path, file_format):
    calls = np.random.default_rng(0).integers(FUNCTIONS, size=(CALLS, 2))
    with path.open("w") as file:
        file.write(file_format.opening)
        file.writelines(file_format.call.format(caller, callee) for caller, callee in calls)
        file.write(file_format.closing)


@command(__doc__)
def main(
    model: ModelFile,
    folder: Annotated[Path, Argument(metavar="FOLDER", exists=True, help="A folder of graphs.")],
) -> None:
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "out.jsonl")
        predict = [*OPENSET, "predict", "-o", out, model]
        cost = run_measured(*predict, folder)
        count = sum(not json.loads(line)["error"] for line in out.read_text().splitlines())
        print(f"{count:,} graphs: {count / cost.seconds:.0f} a second, {cost.megabytes:.0f} MB")
        for name, file_format in FORMATS.items():
            path = Path(scratch, name)
            write_large_graph(path, file_format)
            cost = run_measured(*predict, path)
            print(f"{name:17} {cost.seconds:5.1f} s {cost.megabytes:5.0f} MB")
