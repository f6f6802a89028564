"""``openset predict``."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from openset.base import progress
from openset.base.atomic import check_outputs
from openset.base.errors import OpensetError, counted, warn
from openset.base.file_kinds import Kind
from openset.base.table_files import check_table, write_csv, write_table
from openset.cli import options, terminal
from openset.executors.executor import Executor
from openset.model.model import Prediction
from openset.model.summary import percent
from openset.model.verdict import COLUMNS, Verdict
from openset.samples.folders import find_inputs
from openset.workflows.batch import Judged, Judging
from openset.workflows.drawing import Drawings
from openset.workflows.drift import Batch
from openset.workflows.gathering import Gatherer
from openset.workflows.journal import journal_for
from openset.workflows.predict import predict as predict_each
from openset.workflows.sorting import sorter_for


def predict(
    model_file: options.ModelFile,
    inputs: Annotated[
        list[str], Argument(metavar="INPUT", help="Images or graphs, folders, or lists of them.")
    ],
    output: options.Table = None,
    report: options.Report = None,
    false_alarm: options.OtherRate = None,
    adapt: options.Adapt = False,
    false_discovery: Annotated[
        float | None,
        Option(
            metavar="Q", help="Flag a list of which at most this share is expected to be wrong."
        ),
    ] = None,
    heatmaps: Annotated[
        Path | None,
        Option(metavar="DIR", help="For method patch: draw where each image is strange."),
    ] = None,
    regions: Annotated[
        Path | None,
        Option(metavar="OUT.json", help="For method patch: each defect's box, outline and area."),
    ] = None,
    masks: Annotated[
        Path | None, Option(metavar="DIR", help="For method patch: draw the defects in white.")
    ] = None,
    least_area: Annotated[
        int, Option(metavar="PX", min=0, help="Leave out the regions of fewer pixels.")
    ] = 0,
    sort_into: options.SortInto = None,
    move: options.Move = False,
    resume: Annotated[
        bool, Option("--resume", help="Go on with a run on the same OUT that was stopped.")
    ] = False,
    device: options.Device = "auto",
    cache: options.Cache = False,
    ray: options.Ray = None,
) -> None:
    """Answer a known class or 'unknown' for each input, one row each."""
    if resume and not output:
        raise OpensetError("--resume goes on with a file; name it with -o")
    if false_alarm is not None and false_discovery is not None:
        raise OpensetError("--false-alarm and --false-discovery each set the threshold; give one")
    if output:
        check_table(output, COLUMNS)
    model, false_alarm = options.model_and_rate(model_file, false_alarm)
    judging = Judging(model, false_alarm, adapt, false_discovery, least_area)
    if resume and (judging.waits or regions):
        raise OpensetError(
            "--adapt, --false-discovery and --regions need the whole batch, so they cannot "
            "--resume; with --cache a second run skips the encoding"
        )
    samples = find_inputs(inputs, model.selector())
    model.check_takes(paths := samples.sources)
    outputs = {Kind.TABLE: output, Kind.REPORT: report, Kind.REGIONS: regions}
    check_outputs(outputs, [model_file, *inputs, *paths])
    if (sorter := sorter_for(sort_into, model.classes, move)) and not (
        paths := sorter.unsorted(paths)
    ):
        raise OpensetError(f"all of these are sorted into {sort_into} already; give new files")
    drawings = Drawings(model, paths, heatmaps, masks, regions, least_area)
    gatherer = Gatherer(model, paths, false_alarm) if report else None
    batch = gatherer.batch if gatherer else Batch(model, false_alarm)
    tally: Counter[bool | None] = Counter()
    to_sort: list[Verdict] = []

    def judge(some: Sequence[str]) -> Judged:
        stream = stack.enter_context(closing(predict_each(model, some, executor, false_alarm)))
        return drawings.of(judging.of(stream))

    def rows(predictions: Iterator[Prediction]) -> Iterator[dict[str, Any]]:
        for each in (gatherer or batch).watching(predictions):
            tally[each.verdict.is_unknown] += 1
            if sorter:
                to_sort.append(each.verdict)
            yield vars(each.verdict)

    with ExitStack() as stack:
        executor: Executor = stack.enter_context(options.executor_on(device, cache, ray))
        if output:
            journal = stack.enter_context(journal_for(output, judging, paths, resume=resume))
            waiting = journal.waiting()
            if resume:
                terminal.note(f"{len(paths) - len(waiting):,} of {len(paths):,} were done before.")
            judged = judge(waiting)
            write_table(output, COLUMNS, rows(journal.merged(judged.predictions)))
        else:  # rows on a terminal would be drawn over by the bar
            judged = judge(paths)
            quiet = progress.listening(None) if sys.stdout.isatty() else nullcontext()
            with quiet, terminal.results() as out:
                write_csv(out.buffer, COLUMNS, rows(judged.predictions))
        run = gatherer.finish(executor) if gatherer else None
    if report and run:
        from openset.web.report.page import write_report

        write_report(report, judged.model, model_file, run, judged.false_alarm)
    if sorter:  # last, since the pictures above are drawn from where the files were
        for verdict in progress.track(to_sort, "Sorting"):
            sorter.place(verdict)

    for message in run.warnings if run else batch.warnings():
        warn(message)
    parts = [f"{tally[False]:,} known", f"{tally[True]:,} unknown"]
    if tally[True]:
        parts[1] += f" ({percent(tally[True] / (tally[True] + tally[False]))})"
    if tally[None]:
        parts.append(f"{tally[None]:,} unreadable (see the error column)")
    line = f"{counted(tally.total(), model.modality.noun)}: {', '.join(parts)}."
    if skipped := samples.left_out.skipped:
        line += f" Skipped {len(skipped):,} hidden or not {model.modality.noun}s."
    if written := [str(each) for each in (output, report, regions) if each]:
        line += f" Wrote {' and '.join(written)}."
    line += f" {'Moved' if move else 'Copied'} them into {sort_into}." * bool(sorter)
    drawn = {"heatmaps": heatmaps, "masks": masks}
    terminal.note(line + "".join(f" Drew {k} in {v}." for k, v in drawn.items() if v))
    if not adapt and batch.would_adapt():
        terminal.note("Many seem to be of new kinds, so --adapt will probably catch more of them.")
    if tally[None]:
        raise typer.Exit(1)
