"""The command ``openset watch``, which judges a video, a camera or a folder as it goes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from openset.base import progress
from openset.base.atomic import check_outputs
from openset.base.errors import OpensetError, counted, warn
from openset.base.file_kinds import Kind
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.model.model import Model
from openset.model.verdict import Verdict
from openset.monitoring.evidence import ALARMS_AN_HOUR, ENOUGH_FOR_TAIL, Evidence, confirmable_rate
from openset.workflows.batch import Judging
from openset.workflows.decisions import DecisionLog, decision_log
from openset.workflows.inspection import Tally
from openset.workflows.sorting import sorter_for
from openset.workflows.watch.events import (
    PATIENCE,
    announce_changes,
    announce_every_moment,
    judge_moments,
)
from openset.workflows.watch.sources import Moment, read_moments


def watch(
    model_file: options.ModelFile,
    source: Annotated[
        str,
        Argument(
            metavar="VIDEO|CAMERA|DIR",
            help="What to watch: a video file, a camera's number, a stream's address, or a folder "
            "that new files arrive in.",
        ),
    ],
    patience: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Report a change only after this many frames or files in a row agree. Without it, "
            f"a folder needs {PATIENCE}, and a video goes by --alarms-per-hour.",
        ),
    ] = None,
    alarms_per_hour: Annotated[
        float | None,
        Option(
            metavar="R",
            min=1e-6,
            max=1000,
            help="For a video or a camera: how many false alarms an hour to aim for, "
            f"{ALARMS_AN_HOUR:g} by default. With fewer, a true alarm takes longer.",
        ),
    ] = None,
    fps: Annotated[
        float | None,
        Option(metavar="N", min=0.001, max=1000, help="Judge at most this many frames a second."),
    ] = None,
    every: Annotated[
        bool, Option("--every", help="Print a line for every file or frame, not only at a change.")
    ] = False,
    review: options.Review = None,
    expect: options.Expect = None,
    log: options.Log = None,
    sort_into: options.SortInto = None,
    move: options.Move = False,
    false_alarm: options.OtherRate = None,
    device: options.Device = "auto",
) -> None:
    """Watch a video, a camera or a folder for anything unknown.

    It prints a line of JSON at each change between known and unknown. Ctrl-C stops it.
    """
    if every and (patience or alarms_per_hour):
        raise OpensetError(
            "--every prints each frame's answer at once, without waiting for a change; "
            "leave out --patience and --alarms-per-hour"
        )
    if alarms_per_hour and expect is not None:
        raise OpensetError(
            "--alarms-per-hour weighs how strange a frame is, and one of the wrong class is not "
            "strange; with --expect, count frames with --patience"
        )
    check_outputs({Kind.LOG: log}, [model_file, source])
    model, false_alarm = options.model_and_rate(model_file, false_alarm)
    judging = Judging(model, false_alarm, review=review, expect=expect)
    executor = LocalExecutor.on(device, cache=False)
    batches = read_moments(source, model, executor.lanes, fps)
    # Evidence weighs strangeness over time. --every does not wait, and a frame of an unexpected
    # class is not strange.
    counts_frames = every or expect is not None
    evidence = None if counts_frames else _evidence(model, source, patience, alarms_per_hour)
    if sort_into and not Path(source).is_dir():
        raise OpensetError(f"--sort-into sorts a folder's files, and {source} is not a folder")
    if log and log.resolve().is_relative_to(Path(source).resolve()):
        raise OpensetError(f"the log would lie in {source}, which is watched; put it elsewhere")
    if sorter := sorter_for(sort_into, model.classes, move):
        # The sorted folder may lie in the watched one, and its files are not judged again.
        unsorted = sorter.unsorted
        batches = ([moment for moment in batch if unsorted([moment.source])] for batch in batches)
    tally = Tally()

    def count_and_sort(decisions: DecisionLog | None) -> Iterator[tuple[Moment, Verdict]]:
        for moment, verdict in judge_moments(judging, batches, executor, decisions):
            tally.count(verdict)
            if sorter and not verdict.error:
                sorter.place(verdict)
            yield moment, verdict

    try:
        with progress.listening(None), decision_log(log) as decisions:
            stream = count_and_sort(decisions)
            if every:
                events = announce_every_moment(stream)
            else:
                events = announce_changes(stream, patience or PATIENCE, evidence)
            for event in events:
                terminal.say(json.dumps(event))
    except (KeyboardInterrupt, terminal.Terminated):
        pass  # this is how watching a camera or a folder usually ends
    judged = counted(tally.known + tally.unknown, "file" if Path(source).is_dir() else "frame")
    terminal.note(f"Judged {judged}; {tally.unknown:,} looked unknown.")


def _evidence(
    model: Model, source: str, patience: int | None, alarms_an_hour: float | None
) -> Evidence | None:
    """Make the test that weighs a video's frames over time, or give None to count frames instead.

    Frames are counted for a folder, and if ``--patience`` is given without ``--alarms-per-hour``.
    """
    if alarms_an_hour and Path(source).is_dir():
        raise OpensetError(
            "--alarms-per-hour is for a video or a camera; a folder takes --patience"
        )
    if not alarms_an_hour and (patience or Path(source).is_dir()):
        return None
    rate = alarms_an_hour or ALARMS_AN_HOUR
    samples = counted(model.calibration.group_count, "independent sample")
    confirmable = confirmable_rate(model.calibration)
    if model.calibration.group_count < ENOUGH_FOR_TAIL:
        can_augment = not (model.is_augmented or model.has_maps)
        easier = ", or fit with --set augment=true" if can_augment else ""
        warn(
            f"no rate of false alarms can be promised: the alarm is a guess from {samples}, and a "
            f"new pose or light may raise it; fit on {ENOUGH_FOR_TAIL} photographs or "
            f"four videos{easier}"
        )
    elif alarms_an_hour and rate < confirmable:
        terminal.note(
            f"{rate:g} false alarms an hour is only an estimate, from {samples}. If the picture "
            f"changes every second, so few cannot confirm a rate under {confirmable:.3g} an hour."
        )
    return Evidence.of(model.calibration, rate, augmented=model.is_augmented)
