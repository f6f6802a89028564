"""``openset evaluate``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from openset.base.atomic import check_outputs
from openset.base.errors import counted, listed, warn
from openset.base.file_kinds import Kind
from openset.base.forcing import protect
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.model.summary import percent
from openset.samples.folders import find_classes
from openset.samples.names import warn_of_near_misses
from openset.web.report.page import write_report
from openset.workflows.batch import Judging
from openset.workflows.evaluate import (
    FIGURES,
    PIXEL_FIGURES,
    Evaluation,
    at_any_threshold,
    truth_of,
)
from openset.workflows.evaluate import evaluate as evaluate_model
from openset.workflows.gathering import Gatherer

_MOST_UNKNOWN_FOLDERS_SHOWN = 10


def evaluate(
    model_file: options.ModelFile,
    data: Annotated[
        str, Argument(metavar="DATA", help="Class folders; those the model lacks are unknown.")
    ],
    as_json: options.Json = False,
    report: options.Report = None,
    false_alarm: options.OtherRate = None,
    adapt: options.Adapt = False,
    ground_truth: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="For method patch: masks of the defects, as CLASS/NAME_mask.png."
        ),
    ] = None,
    device: options.Device = "auto",
    cache: options.Cache = True,
) -> None:
    """Measure a model on labelled folders."""
    model, false_alarm = options.model_and_rate(model_file, false_alarm)
    samples = find_classes(data, model.selector(), part="test", known=model.classes)
    warn_of_near_misses(samples.classes, model.classes)
    if ground_truth:
        protect(ground_truth.rglob("*"))
    check_outputs({Kind.REPORT: report}, [model_file, data, *samples.ids])
    executor = LocalExecutor.on(device, cache=cache)
    judging = Judging(model, false_alarm, adapt)
    gatherer = Gatherer(model, samples.sources, false_alarm)
    watching = gatherer.watching if report else iter
    result, model = evaluate_model(judging, samples, executor, watching, ground_truth)
    if not result.known_samples:
        warn(f"no folder in {data} is named like a class: {listed(model.classes)}")
    if report:
        gathered = gatherer.finish(executor, truth_of(model, samples))
        write_report(report, model, model_file, gathered, false_alarm, at_any_threshold(result))
        terminal.note(f"Wrote {report}.")
    if as_json:
        terminal.say_json(asdict(result))
    else:
        _print(result, model.modality.noun)
    terminal.finish(result.unreadable)


def _print(result: Evaluation, noun: str) -> None:
    terminal.say(
        f"{counted(result.known_samples, f'known {noun}')} and {result.unknown_samples:,} unknown, "
        f"at a false-alarm rate of {percent(result.false_alarm)}."
    )
    if copies := result.copies_of_training:
        terminal.say(f"Also in training, which flatters the figures: {counted(copies, noun)}.")
    else:
        terminal.say("None of them is also in training.")
    terminal.say("")
    figures = {words: getattr(result, name) for name, words in FIGURES.items()}
    figures |= {w: getattr(result, name) for name, w in PIXEL_FIGURES.items() if result.aupro}
    terminal.say_table(
        None,
        ([words, "-" if value is None else f"{value:.3f}"] for words, value in figures.items()),
    )
    if not result.unknown_samples:
        terminal.say("", "The figures left blank need a folder that is not a known class.")
    if known := {name: row for name, row in result.by_class.items() if row.known}:
        terminal.say("")
        terminal.say_table(
            ["known class", f"{noun}s", "false alarms", "closest class right"],
            (
                [name, f"{r.samples:,}", f"{r.flagged / r.samples:.1%}", f"{r.accuracy:.1%}"]
                for name, r in known.items()
            ),
        )
    caught = {name: r.flagged / r.samples for name, r in result.by_class.items() if not r.known}
    if hardest := sorted(caught, key=lambda name: caught[name])[:_MOST_UNKNOWN_FOLDERS_SHOWN]:
        terminal.say("")
        terminal.say_table(
            ["unknown folder", f"{noun}s", "caught"],
            (
                [name, f"{result.by_class[name].samples:,}", f"{caught[name]:.1%}"]
                for name in hardest
            ),
        )
        if rest := len(caught) - len(hardest):
            terminal.say(f"and {rest:,} more, caught at least as often; --json lists all")
