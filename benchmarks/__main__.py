"""List the benchmarks, or run the one that is named with the arguments that follow its name."""

# A peer's own Python runs this file too, so it must not import openset.

import os
from importlib import import_module
from typing import Annotated

from typer import Argument, BadParameter

from benchmarks.catalogue import find_benchmarks, write_listing
from benchmarks.helpers.command_line import command

PROGRAM = "python -m benchmarks"


# What follows the name is the benchmark's to parse, --help included.
@command(__doc__, allow_interspersed_args=False)
def main(
    name: Annotated[str | None, Argument(metavar="NAME", help="Omit it to list them.")] = None,
    arguments: Annotated[list[str] | None, Argument(metavar="ARGUMENT")] = None,
) -> None:
    if name is None:
        print(write_listing())
        return
    benchmark = find_benchmarks().get(name)
    if benchmark is None:
        raise BadParameter(f"there is no benchmark named {name!r}; '{PROGRAM}' lists them")
    # Some benchmarks import ONNX Runtime before openset has turned its usage events off.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import_module(benchmark.module).main(arguments or [], prog_name=f"{PROGRAM} {name}")


if __name__ == "__main__":
    main(prog_name=PROGRAM)
