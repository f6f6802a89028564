"""The command ``openset predict``, which gives a saved model's verdict on each input."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from openset.base import progress
from openset.base.errors import OpensetError, counted, warn
from openset.base.table_files import write_csv
from openset.cli import options, terminal
from openset.model.model import Model
from openset.model.summary import percent
from openset.model.verdict import COLUMNS, Verdict
from openset.samples.inputs import find_inputs
from openset.workflows.batch import Judging
from openset.workflows.gathering import Gathered
from openset.workflows.inspection import Inspection, Outputs, Tally


def predict(
    model_file: options.ModelFile,
    inputs: options.Inputs,
    output: options.Table = None,
    report: options.Report = None,
    false_alarm: options.OtherRate = None,
    adapt: options.Adapt = False,
    false_discovery: Annotated[
        float | None,
        Option(
            metavar="Q",
            help="Instead of --false-alarm: of the inputs that are called unknown, the share that "
            "may really be known. With 0.1, about nine in ten or more are truly unknown.",
        ),
    ] = None,
    heatmaps: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="For the method patch: draw where each image is strange, into this folder.",
        ),
    ] = None,
    regions: Annotated[
        Path | None,
        Option(
            metavar="OUT.json",
            help="For the method patch: write each defect's box, outline and area to this file.",
        ),
    ] = None,
    masks: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="For the method patch: draw the defects in white on black, into this folder.",
        ),
    ] = None,
    least_area: Annotated[
        int,
        Option(
            metavar="PX",
            min=0,
            help="For the method patch: do not list or draw defects of fewer pixels than this.",
        ),
    ] = 0,
    review: options.Review = None,
    expect: options.Expect = None,
    log: options.Log = None,
    sort_into: options.SortInto = None,
    move: options.Move = False,
    resume: Annotated[
        bool,
        Option(
            "--resume",
            help="Carry on with a run that was stopped. Give the same inputs and the same -o.",
        ),
    ] = False,
    device: options.Device = "auto",
    cache: options.Cache = False,
    ray: options.Ray = None,
) -> None:
    """Answer with a known class or 'unknown' for each input.

    The result is a table with a row for each input. Its column 'label' is the answer, and 'novelty'
    is higher for an input that looks stranger.
    """
    if false_alarm is not None and false_discovery is not None:
        raise OpensetError("--false-alarm and --false-discovery each set the threshold; give one")
    outputs = Outputs(
        table=output,
        resume=resume,
        report=report,
        heatmaps=heatmaps,
        masks=masks,
        regions=regions,
        log=log,
        sort_into=sort_into,
        move=move,
    )
    model, false_alarm = options.model_and_rate(model_file, false_alarm)
    inspection = Inspection(
        Judging(model, false_alarm, adapt, false_discovery, least_area, review, expect),
        outputs,
        receive=_print_rows,
        draw_report=partial(_draw_report, model_file) if report else None,
        on_resume=_note_resumed,
        test_drift=True,
    )
    samples = find_inputs(inputs, model.selector())
    outcome = inspection.run(
        samples.sources, options.executor_on(device, cache, ray), other_inputs=[model_file, *inputs]
    )

    for message in outcome.warnings:
        warn(message)
    sentences = _count_sentences(outcome.tally, len(samples.left_out.skipped), model.modality.noun)
    terminal.note(" ".join(sentences + _what_was_written(outputs)))
    if outcome.adapting_would_help:
        terminal.note("Many seem to be of new kinds, so --adapt will probably catch more of them.")
    if outcome.tally.unreadable:
        raise typer.Exit(1)


def _print_rows(verdicts: Iterator[Verdict]) -> None:
    # On a terminal, the progress bar would draw over the rows.
    quiet = progress.listening(None) if sys.stdout.isatty() else nullcontext()
    with quiet, terminal.results() as out:
        write_csv(out.buffer, COLUMNS, map(vars, verdicts))


def _draw_report(model_file: Path, model: Model, gathered: Gathered, false_alarm: float) -> bytes:
    from openset.web.report.page import report_of  # here, so that other runs start sooner

    return report_of(model, model_file, gathered, false_alarm, None)


def _note_resumed(done: int, total: int) -> None:
    terminal.note(f"{done:,} of {total:,} were done before.")


def _count_sentences(tally: Tally, skipped: int, noun: str) -> list[str]:
    """Say how many inputs got each verdict, and how many files were not taken as inputs."""
    counts = f"{tally.known:,} known, {tally.unknown:,} unknown"
    if tally.unknown:
        counts += f" ({percent(tally.unknown / (tally.known + tally.unknown))})"
    if tally.unreadable:
        counts += f", {tally.unreadable:,} unreadable (see the error column)"
    sentences = [f"{counted(tally.total, noun)}: {counts}."]
    if tally.for_review:
        sentences.append(f"Marked {tally.for_review:,} for review.")
    if skipped:
        sentences.append(f"{terminal.skipped_in_words(skipped, noun)}.")
    return sentences


def _what_was_written(outputs: Outputs) -> list[str]:
    """Give a sentence for each kind of output."""
    sentences = []
    if files := [str(path) for path in outputs.files.values() if path]:
        sentences.append(f"Wrote {' and '.join(files)}.")
    if outputs.sort_into:
        verb = "Moved" if outputs.move else "Copied"
        sentences.append(f"{verb} them into {outputs.sort_into}.")
    if outputs.heatmaps:
        sentences.append(f"Drew heatmaps in {outputs.heatmaps}.")
    if outputs.masks:
        sentences.append(f"Drew masks in {outputs.masks}.")
    return sentences
