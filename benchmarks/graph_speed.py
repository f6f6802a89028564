"""Graphs a second from file to verdict, and the cost of a million calls in each format.

graph_speed.py MODEL FOLDER
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from processes import measure

CALLS = 1_000_000
FORMS = {  # what goes before the calls, each call, and what goes after
    "numbers.edgelist": ("", "{} {}\n", ""),
    "names.csv": ("caller,callee\n", "sub_{},sub_{}\n", ""),
    "calls.graphml": (
        "<graphml><graph>",
        '<edge source="{}" target="{}"/>\n',
        "</graph></graphml>",
    ),
    "calls.gml": ("graph [ directed 1\n", "edge [ source {} target {} ]\n", "]"),
    "calls.dot": ("digraph {\n", "n{} -> n{};\n", "}"),
    "calls.json": ('{"edges": [', '{{"source": {}, "target": {}}},\n', "[0, 1]]}"),
}


def main(model, folder):
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "out.jsonl")
        predict = [sys.executable, "-m", "openset", "predict", "-o", out, model]
        seconds, megabytes = measure(*predict, folder)
        count = sum(not json.loads(line)["error"] for line in out.read_text().splitlines())
        print(f"{count:,} graphs: {count / seconds:.0f} a second, {megabytes:.0f} MB")
        for name, (before, each, after) in FORMS.items():
            with (path := Path(scratch, name)).open("w") as file:
                file.write(before)
                pairs = np.random.default_rng(0).integers(CALLS // 5, size=(CALLS, 2))
                file.writelines(each.format(*pair) for pair in pairs)
                file.write(after)
            seconds, megabytes = measure(*predict, path)
            print(f"{name:17} {seconds:5.1f} s {megabytes:5.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
