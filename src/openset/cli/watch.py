"""``openset watch``."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from openset.base import progress
from openset.base.errors import OpensetError, counted
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.model.verdict import Verdict
from openset.workflows.sorting import sorter_for
from openset.workflows.watch.events import changes, verdicts_on
from openset.workflows.watch.sources import Moment, moments_of


def watch(
    model_file: options.ModelFile,
    source: Annotated[
        str,
        Argument(
            metavar="VIDEO|CAMERA|DIR",
            help="A video file, a camera's number, a stream's address, or a growing folder.",
        ),
    ],
    patience: Annotated[
        int, Option(metavar="N", min=1, help="Frames in a row that must agree on a change.")
    ] = 3,
    fps: Annotated[
        float | None,
        Option(metavar="N", min=0.001, max=1000, help="Judge at most this many frames a second."),
    ] = None,
    sort_into: options.SortInto = None,
    move: options.Move = False,
    false_alarm: options.OtherRate = None,
    device: options.Device = "auto",
) -> None:
    """Print a JSON line at each change between known and unknown."""
    model, false_alarm = options.model_and_rate(model_file, false_alarm)
    executor = LocalExecutor.on(device, cache=False)
    batches = moments_of(source, model, executor.lanes, fps)
    if sort_into and not Path(source).is_dir():
        raise OpensetError(f"--sort-into sorts a folder's files, and {source} is not a folder")
    if sorter := sorter_for(sort_into, model.classes, move):
        unsorted = sorter.unsorted
        batches = ([each for each in batch if unsorted([each.source])] for batch in batches)
    tally: Counter[bool | None] = Counter()

    def counting() -> Iterator[tuple[Moment, Verdict]]:
        for moment, verdict in verdicts_on(model, batches, executor, false_alarm):
            tally[verdict.is_unknown] += 1
            if sorter:
                sorter.place(verdict)
            yield moment, verdict

    try:
        with progress.listening(None):
            for event in changes(counting(), patience):
                terminal.say(json.dumps(event))
    except (KeyboardInterrupt, terminal.Terminated):
        pass  # the usual end of a source that has none
    terminal.note(f"Judged {counted(tally.total(), 'frame')}; {tally[True]:,} looked unknown.")
