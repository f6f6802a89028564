"""The arguments and flags that several commands share, and the parsing of their values."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from openset.base.errors import OpensetError, warn
from openset.executors.executor import Executor, LocalExecutor
from openset.model.file.reading import load_model
from openset.model.model import Model
from openset.model.notes import cautions

PRETEXT_NAMES = "fd|dtae|rotnet|barlow|none"

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file, made by 'openset fit'.")]
Inputs = Annotated[
    list[str],
    Argument(
        metavar="INPUT",
        help="The new samples: images, call graphs or tables, or folders or lists of them.",
    ),
]
Rate = Annotated[
    float | None,
    Option(
        metavar="R",
        help="The share of known samples that may wrongly be called unknown. It is 0.05, or 5%, "
        "by default. A higher rate catches more unknowns.",
    ),
]
OtherRate = Annotated[
    float | None,
    Option(
        metavar="R",
        help="The share of known samples that may wrongly be called unknown, such as 0.01 for 1%. "
        "By default it is the rate that is saved in the model.",
    ),
]
Backbone = Annotated[
    str | None,
    Option(
        metavar="NAME|FILE",
        help="The ready-trained network that looks at the images: dinov2-small (the default), "
        "the name of any model in the timm library, or a .safetensors file of weights.",
    ),
]
Size = Annotated[
    int | None,
    Option(
        metavar="PX",
        help="Resize images to this many pixels a side. Smaller is faster, but shows less detail.",
    ),
]
Clusters = Annotated[
    str | None,
    Option(
        metavar="K|auto",
        help="Ignore any labels, and sort the samples into this many classes by their likeness. "
        "'auto' chooses the number.",
    ),
]
Reference = Annotated[
    str | None,
    Option(
        metavar="DIR",
        help="For the methods doc and binary: a folder of images of many things unlike yours.",
    ),
]
Tune = Annotated[
    bool,
    Option(
        "--tune",
        help="Train the network further on your own images, if a trial shows that this catches "
        "more unknowns. It takes longer.",
    ),
]
Steps = Annotated[
    int | None,
    Option(metavar="N", help="Where a network is trained: the number of steps in each stage."),
]
Figures = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Draw charts in this folder, such as of the training's progress and of which samples "
        "are alike.",
    ),
]
Seed = Annotated[
    int,
    Option(metavar="N", help="Fixes the random choices: the same number gives the same result."),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change an advanced setting, as in --set resize=pad. May be repeated.",
    ),
]
Device = Annotated[
    str,
    Option(
        metavar="auto|cpu|cuda|mps",
        help="Run on the processor (cpu), an NVIDIA graphics card (cuda) or Apple's graphics "
        "(mps). 'auto' chooses.",
    ),
]
Cache = Annotated[
    bool,
    Option(
        help="Keep the work done on each file, so that the next run is faster. It is kept in your "
        "cache folder, or in $OPENSET_CACHE if that is set."
    ),
]
Ray = Annotated[
    str | None,
    Option(
        metavar="local|ADDRESS",
        help="Share the work among the computers of the Ray cluster at this address. 'local' "
        "starts Ray on this computer.",
    ),
]
Report = Annotated[
    Path | None, Option(metavar="OUT.html", help="Also write a web page that shows the results.")
]
Adapt = Annotated[
    bool,
    Option(
        "--adapt",
        help="Learn from the inputs themselves what the unknown ones look like. This catches more "
        "if many of them are alike.",
    ),
]
Table = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        help="Write the table of results to this .csv, .jsonl or .parquet file. Without this, it "
        "is printed as CSV.",
    ),
]
SortInto = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Copy each file into a subfolder of DIR that is named for its class, or 'unknown'.",
    ),
]
Move = Annotated[
    bool,
    Option(
        "--move",
        help="With --sort-into: move the files instead of copying them. 'openset unsort' puts "
        "them back.",
    ),
]
LabelColumn = Annotated[
    str | None,
    Option(metavar="NAME", help="The column of a table or a list that holds each row's class."),
]
DropColumns = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="Leave out these columns of a table. Times, counters and ids are left out anyway.",
    ),
]
KeepColumns = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="Use these columns of a table, even if they look like times, counters or ids.",
    ),
]
Log = Annotated[
    Path | None,
    Option(metavar="FILE.jsonl", help="Keep a record: add a line to this file for every answer."),
]
Review = Annotated[
    float | None,
    Option(
        metavar="RATE",
        help="Mark the doubtful answers for a person to check. With 0.05, about 5% of the known "
        "samples are marked.",
    ),
]
Expect = Annotated[
    str | None,
    Option(
        metavar="CLASS",
        help="Let only this class pass. A sample of any other class is called unknown too.",
    ),
]
NewModel = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="NEW_MODEL",
        help="Save the changed model as this file. Without this, MODEL itself is changed.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the results as JSON, for a program to read.")]


def model_and_rate(model_file: Path, false_alarm: float | None) -> tuple[Model, float]:
    """Open a model, settle its false-alarm rate, and warn if that rate may not hold.

    Parameters
    ----------
    model_file : Path
        The command's argument MODEL.
    false_alarm : float or None
        The value of ``--false-alarm``. None means the rate that the model was saved with.

    Returns
    -------
    model : Model
        The model, as it was saved.
    false_alarm : float
        The rate to judge at.

    Raises
    ------
    OpensetError
        If the file is not a readable model, or the rate is not valid.
    """
    model = load_model(model_file)
    false_alarm = model.false_alarm(false_alarm)
    for message in cautions(model, false_alarm):
        warn(message)
    return model, false_alarm


@contextmanager
def executor_on(device: str, cache: bool, ray: str | None) -> Iterator[Executor]:
    """Make the executor that the flags ask for: on this computer, or on a Ray cluster.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda", "mps"}
        Where networks run. With a cluster, it applies to the workers.
    cache : bool
        Whether to use the cache on disk.
    ray : str or None
        The cluster's address, or "local" to start one. None means no cluster.

    Yields
    ------
    Executor
        The executor, which stays connected until the block ends.

    Raises
    ------
    OpensetError
        If the device is not available, or the cluster cannot be reached.
    """
    # With a cluster, "cuda" is for its workers, and this computer need not have a GPU.
    local_device = "auto" if ray is not None and device == "cuda" else device
    local = LocalExecutor.on(local_device, cache=cache)
    if ray is None:
        yield local
        return
    from openset.executors.cluster import connect_to_ray

    with connect_to_ray(ray, device, local) as executor:
        yield executor


def names_in(text: str | None, flag: str = "--classes") -> list[str] | None:
    """Split a flag's value at its commas. A name that holds a comma goes in double quotes.

    Parameters
    ----------
    text : str or None
        The value, or None if the flag was not given.
    flag : str, default="--classes"
        The flag's name, for the error.

    Returns
    -------
    list of str, or None
        The names, or None if the flag was not given.

    Raises
    ------
    OpensetError
        If the value holds no name.

    Examples
    --------
    >>> names_in('hat, "shoes, red"')
    ['hat', 'shoes, red']
    """
    if text is None:
        return None
    names = [name for row in csv.reader([text], skipinitialspace=True) for name in row if name]
    if not names:
        raise OpensetError(f"{flag} names nothing; write it as {flag} A,B")
    return names


def clusters_in(text: str | None) -> int | str | None:
    """Read the value of ``--clusters``.

    Parameters
    ----------
    text : str or None
        The value, or None if the flag was not given.

    Returns
    -------
    int, str or None
        The number, if the value is one. Anything else is passed on, for ``Config`` to check.
    """
    return int(text) if text and text.isdecimal() else text


def settings_in(pairs: list[str] | None, flag: str = "--set") -> dict[str, str]:
    """Read the values of a repeated flag of the form KEY=VALUE.

    Parameters
    ----------
    pairs : list of str, or None
        Each value that was given, or None if there was none.
    flag : str, default="--set"
        The flag's name, for the error.

    Returns
    -------
    dict of str to str
        The values by key, still as text. If a key is repeated, its last value counts.

    Raises
    ------
    OpensetError
        If a pair has no equals sign.

    Examples
    --------
    >>> settings_in(["resize=pad", "layers=4,6"])
    {'resize': 'pad', 'layers': '4,6'}
    """
    settings = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise OpensetError(f"{flag} {pair} has no value; write it as {flag} KEY=VALUE")
        settings[key.strip()] = value.strip()
    return settings
