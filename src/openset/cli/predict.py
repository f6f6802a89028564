"""``openset predict``."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from openset.base import progress
from openset.base.errors import counted, warn
from openset.cli import options, terminal
from openset.data.folders import find_inputs
from openset.data.tables import write_csv, write_table
from openset.encoding.encoder import Runtime
from openset.model.file import load_model
from openset.model.summary import percent, shortfall
from openset.model.verdict import COLUMNS
from openset.report.heatmaps import Heatmaps


def predict(
    model_file: options.ModelFile,
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Images or graphs, or folders of them.")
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
    false_alarm: options.OtherRate = None,
    heatmaps: Annotated[
        Path | None,
        Option(metavar="DIR", help="For method patch: draw where each image is strange."),
    ] = None,
    device: options.Device = "auto",
    cache: options.Cache = False,
) -> None:
    """Answer a known class or 'unknown' for each input, one row each."""
    model = load_model(model_file)
    if message := shortfall(model, model.rate(false_alarm)):
        warn(message)
    found = find_inputs(inputs, model.kind)
    encoded = model.encode(found.paths, Runtime.of(device, cache=cache))
    maps = Heatmaps(heatmaps, model, found.paths, model.rate(false_alarm)) if heatmaps else None
    tally: Counter[bool | None] = Counter()

    def rows() -> Iterator[dict[str, Any]]:
        judged = model.judge(encoded, found.paths, false_alarm)
        for (verdict, *_, distances), path in zip(judged, found.paths, strict=True):
            if maps and distances is not None:
                maps.write(path, distances)
            tally[verdict.is_unknown] += 1
            yield vars(verdict)

    if output:
        write_table(output, COLUMNS, rows())
    else:  # rows on a terminal would be drawn over by the bar
        quiet = progress.listening(None) if sys.stdout.isatty() else nullcontext()
        with quiet, terminal.results() as out:
            write_csv(out.buffer, COLUMNS, rows())

    parts = [f"{tally[False]:,} known", f"{tally[True]:,} unknown"]
    if tally[True]:
        parts[1] += f" ({percent(tally[True] / (tally[True] + tally[False]))})"
    if tally[None]:
        parts.append(f"{tally[None]:,} unreadable (see the error column)")
    skipped = (
        f" Skipped {len(found.skipped):,} hidden or not {model.noun}s." if found.skipped else ""
    )
    wrote = f" Wrote {output}." * bool(output) + f" Drew heatmaps in {heatmaps}." * bool(heatmaps)
    terminal.note(f"{counted(tally.total(), model.noun)}: {', '.join(parts)}.{skipped}{wrote}")
    if tally[None]:
        raise typer.Exit(1)
