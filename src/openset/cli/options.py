"""The arguments and flags that several commands share."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from openset.base.errors import OpensetError, warn
from openset.executors.executor import Executor, LocalExecutor
from openset.model.file import load_model
from openset.model.model import Model
from openset.model.notes import cautions

PRETEXT_NAMES = "fd|dtae|rotnet|barlow|none"

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file made by 'openset fit'.")]
Rate = Annotated[
    float | None,
    Option(metavar="R", help="The share of known samples that may be called unknown; 0.05."),
]
OtherRate = Annotated[
    float | None, Option(metavar="R", help="Use this false-alarm rate, not the model's own.")
]
Backbone = Annotated[
    str | None,
    Option(
        metavar="NAME|FILE",
        help="dinov2-small (the default), any timm name, or a .safetensors file.",
    ),
]
Size = Annotated[
    int | None, Option(metavar="PX", help="The side that images are resized to; less is faster.")
]
Clusters = Annotated[
    str | None, Option(metavar="K|auto", help="Ignore the labels and find this many classes.")
]
Reference = Annotated[
    str | None, Option(metavar="DIR", help="For doc and binary: images of many other things.")
]
Tune = Annotated[
    bool,
    Option("--tune", help="Train the network on your classes, if a trial shows that it helps."),
]
Steps = Annotated[
    int | None, Option(metavar="N", help="The number of training steps, in each stage.")
]
Figures = Annotated[
    Path | None, Option(metavar="DIR", help="Draw loss curves, t-SNE maps and the like there.")
]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting of the method or scorer; repeatable."),
]
Device = Annotated[str, Option(metavar="auto|cpu|cuda|mps", help="Where the network runs.")]
Cache = Annotated[bool, Option(help="Keep features and checkpoints, in $OPENSET_CACHE if set.")]
Ray = Annotated[
    str | None, Option(metavar="local|ADDRESS", help="Spread the work over a Ray cluster.")
]
Report = Annotated[
    Path | None, Option(metavar="OUT.html", help="Also write a page that shows the results.")
]
Adapt = Annotated[
    bool, Option("--adapt", help="Learn from the inputs themselves what the unknowns look like.")
]
Table = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A .csv, .jsonl or .parquet file; without it, CSV on standard output.",
    ),
]
SortInto = Annotated[
    Path | None, Option(metavar="DIR", help="Copy each file into a folder for its verdict.")
]
Move = Annotated[
    bool, Option("--move", help="With --sort-into: move the files. 'openset unsort' undoes it.")
]
LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of a table or list that holds the classes.")
]
DropColumns = Annotated[
    str | None, Option(metavar="A,B", help="Leave out these columns of a table too.")
]
KeepColumns = Annotated[
    str | None, Option(metavar="A,B", help="Use these columns, though they look like counters.")
]
Log = Annotated[
    Path | None, Option(metavar="FILE.jsonl", help="Append every decision to this file.")
]
Review = Annotated[
    float | None,
    Option(metavar="RATE", help="Mark doubtful verdicts, for about this share of known samples."),
]
Expect = Annotated[
    str | None, Option(metavar="CLASS", help="Call a sample of any other class unknown too.")
]
NewModel = Annotated[
    Path | None,
    Option("--output", "-o", metavar="NEW_MODEL", help="Save there, and leave MODEL as it is."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def model_and_rate(model_file: Path, false_alarm: float | None) -> tuple[Model, float]:
    model = load_model(model_file)
    for message in cautions(model, false_alarm := model.false_alarm(false_alarm)):
        warn(message)
    return model, false_alarm


@contextmanager
def executor_on(device: str, cache: bool, ray: str | None) -> Iterator[Executor]:
    local = LocalExecutor.on(device if ray is None or device != "cuda" else "auto", cache=cache)
    if ray is None:
        yield local
        return
    from openset.executors.cluster import connected

    with connected(ray, device, local) as executor:
        yield executor


def names_in(text: str | None, flag: str = "--classes") -> list[str] | None:
    """Split ``A,B`` into names. A name that holds a comma goes in double quotes."""
    if text is None:
        return None
    names = [name for row in csv.reader([text], skipinitialspace=True) for name in row if name]
    if not names:
        raise OpensetError(f"{flag} names nothing; write it as {flag} A,B")
    return names


def clusters_in(text: str | None) -> int | str | None:
    return int(text) if text and text.isdecimal() else text


def settings_in(pairs: list[str] | None, flag: str = "--set") -> dict[str, str]:
    settings = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise OpensetError(f"{flag} {pair} has no value; write it as {flag} KEY=VALUE")
        settings[key.strip()] = value.strip()
    return settings
