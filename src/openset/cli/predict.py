"""``openset predict``."""

import hashlib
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
from openset.base.errors import OpensetError, counted
from openset.cli import options, terminal
from openset.data.folders import find_inputs
from openset.data.tables import check_table, write_csv, write_table
from openset.encoding.encoder import Runtime
from openset.model.journal import journal_for
from openset.model.model import Judged, Model
from openset.model.summary import percent
from openset.model.verdict import COLUMNS
from openset.report.gathering import Gatherer
from openset.report.heatmaps import Heatmaps


def predict(
    model_file: options.ModelFile,
    inputs: Annotated[
        list[str], Argument(metavar="INPUT", help="Images or graphs, folders, or lists of them.")
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A .csv, .jsonl or .parquet file; without it, CSV on standard output.",
        ),
    ] = None,
    report: options.Report = None,
    false_alarm: options.OtherRate = None,
    heatmaps: Annotated[
        Path | None,
        Option(metavar="DIR", help="For method patch: draw where each image is strange."),
    ] = None,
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
    if output:
        check_table(output)
    model, rate = options.model_and_rate(model_file, false_alarm)
    found = find_inputs(inputs, model.kind)
    model.encoder_for(paths := found.paths)
    check_outputs([output, report], [model_file, *inputs, *paths])
    maps = Heatmaps(heatmaps, model, paths, rate) if heatmaps else None
    gatherer = Gatherer(model, paths) if report else None
    tally: Counter[bool | None] = Counter()

    def answers(some: Sequence[str]) -> Iterator[Judged]:
        with closing(model.answers(some, runtime, rate)) as stream:
            for judged, path in zip(stream, some, strict=True):
                if maps and judged.distances is not None:
                    maps.write(path, judged.distances)
                yield judged

    def rows(stream: Iterator[Judged]) -> Iterator[dict[str, Any]]:
        for judged in stream:
            if gatherer:
                gatherer.see(judged)
            tally[judged.verdict.is_unknown] += 1
            yield vars(judged.verdict)

    with ExitStack() as stack:
        runtime: Runtime = stack.enter_context(options.runtime_on(device, cache, ray))
        if output:
            identity = _identity(model, rate)
            journal = stack.enter_context(journal_for(output, identity, paths, resume=resume))
            waiting = journal.waiting()
            if resume:
                terminal.note(f"{len(paths) - len(waiting):,} of {len(paths):,} were done before.")
            write_table(output, COLUMNS, rows(journal.merged(answers(waiting))))
        else:  # rows on a terminal would be drawn over by the bar
            quiet = progress.listening(None) if sys.stdout.isatty() else nullcontext()
            with quiet, terminal.results() as out:
                write_csv(out.buffer, COLUMNS, rows(answers(paths)))
        run = gatherer.finish(runtime) if gatherer else None
    if report and run:
        from openset.report.page import write_report

        write_report(report, model, model_file, run, rate)

    parts = [f"{tally[False]:,} known", f"{tally[True]:,} unknown"]
    if tally[True]:
        parts[1] += f" ({percent(tally[True] / (tally[True] + tally[False]))})"
    if tally[None]:
        parts.append(f"{tally[None]:,} unreadable (see the error column)")
    line = f"{counted(tally.total(), model.noun)}: {', '.join(parts)}."
    if found.skipped:
        line += f" Skipped {len(found.skipped):,} hidden or not {model.noun}s."
    if written := [str(each) for each in (output, report) if each]:
        line += f" Wrote {' and '.join(written)}."
    terminal.note(line + f" Drew heatmaps in {heatmaps}." * bool(heatmaps))
    if tally[None]:
        raise typer.Exit(1)


def _identity(model: Model, rate: float) -> str:
    """Whatever changes a model changes its calibration scores, or else its names."""
    digest = hashlib.sha256(model.calibration.scores.tobytes())
    digest.update(ascii([rate, model.description, model.example_names]).encode())
    return digest.hexdigest()
